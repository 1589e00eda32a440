/** Ways to run the doctor on a world, and to give it other credentials. */
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Test } from 'tap';
import { runDoctor } from '../../../cli/doctor/doctor.ts';
import { asText } from '../../../cli/doctor/print.ts';
import type { Report } from '../../../cli/doctor/report.ts';
import type { Timeouts } from '../../../cli/doctor/run.ts';
import { type NamedServerAccess, writeKubeconfig } from '../../../cli/playground/kubeconfig.ts';
import { reservePort } from '../../../cli/playground/ports.ts';
import { parseSettings } from '../../../config/load.ts';
import type { Config } from '../../../config/schema.ts';
import { systemClock } from '../../../lib/async/clock.ts';
import { openBackend } from '../../../server/backend.ts';
import { parseAddress } from '../../../workspaces/virtual/address.ts';
import { eventually, PATIENCE_MS } from '../../support/eventually.ts';
import type { Export } from '../../support/exports.ts';
import { allow, type Rule } from '../../support/rbac.ts';
import type { Workspace } from '../../support/workspace.ts';
import type { World } from '../../support/world.ts';

/** A world in which both tenants are bound to an export that claims ConfigMaps. Each scenario leaves it healthy. */
export interface BoundWorld extends World {
  alpha: Workspace;
  beta: Workspace;
  exported: Export;
}

export type Options = Partial<Config> & Partial<Timeouts>;

const MAIN = fileURLToPath(new URL(`../../../cli/main${extname(import.meta.url)}`, import.meta.url));
const log = { debug() {}, info() {}, warn() {}, error() {} };

/** Runs the doctor in this process. Set WILDGATE_TEST_LOGS to read what it would print. */
export async function doctor(world: Pick<World, 'kubeconfig'>, path?: string, options: Options = {}): Promise<Report> {
  const { timeoutMs = PATIENCE_MS, stuckAfterMs = 1, ...config } = options;
  const settings = parseSettings({ kubeconfig: world.kubeconfig, ...config });
  const { type, backend } = await openBackend(settings, { clock: systemClock, log });
  const address = path === undefined ? undefined : parseAddress(path);
  const report = await runDoctor({ type, backend, settings }, address, { timeoutMs, stuckAfterMs });
  if (process.env.WILDGATE_TEST_LOGS) process.stderr.write(`${asText(report, 110)}\n`);
  return report;
}

/** Runs it until it has these findings, since servers take a moment to act on a change. Gives the last report. */
export async function finds(t: Test, run: () => Promise<Report>, expected: string[]): Promise<Report> {
  let report!: Report;
  await eventually(
    async () => {
      report = await run();
      return String(headlines(report).sort()) === String(expected.toSorted());
    },
    { timeoutMs: 30_000 },
  ).catch(() => t.comment(JSON.stringify(report?.findings)));
  t.same(headlines(report).sort(), expected.toSorted());
  return report;
}

export const headlines = ({ findings }: Report) =>
  findings.map(({ code, workspace, object }) => `${code} in ${workspace}: ${object}`);

export function command(...args: string[]): Promise<{ code: unknown; stdout: string; stderr: string }> {
  return new Promise((resolve) => {
    execFile(process.execPath, [MAIN, 'doctor', ...args], (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
}

/** A kubeconfig like the world's, with some contexts changed, by workspace id. */
export async function kubeconfigWith(
  world: World,
  changes: Record<string, Partial<NamedServerAccess>>,
): Promise<string> {
  const file = join(world.dir, `${randomUUID()}.kubeconfig`);
  const workspaces = world.backend === 'fleet' ? [world.home, ...world.tenants] : [world.home];
  await writeKubeconfig(
    file,
    workspaces.map(({ id, client: { target } }) => ({
      name: id,
      url: target.url,
      ca: target.ca!,
      token: target.token ?? '',
      ...changes[id],
    })),
  );
  return file;
}

/** The token of a new service account with these rights. */
export async function account(workspace: Workspace, name: string, rules: Rule[]): Promise<{ token: string }> {
  const accounts = '/api/v1/namespaces/default/serviceaccounts';
  await workspace.client.create(accounts, { metadata: { name } });
  await allow(workspace, name, { kind: 'ServiceAccount', namespace: 'default', name }, rules);
  const { status } = await eventually(() => workspace.client.create(`${accounts}/${name}/token`, { spec: {} }));
  return { token: String(status?.token) };
}

/** A loopback URL at which nothing listens for as long as the test runs. */
export async function closedPort(t: Test): Promise<string> {
  const reserved = await reservePort();
  t.teardown(() => reserved.release());
  return `https://127.0.0.1:${reserved.port}`;
}

/** Deletes an object when the test ends, and waits until it is gone. */
export function removeAfter(t: Test, { client }: Workspace, path: string): void {
  t.teardown(async () => {
    await client.request('DELETE', path);
    await eventually(async () => (await client.request('GET', path)).status === 404);
  });
}
