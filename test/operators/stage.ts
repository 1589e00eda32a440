/** Publishes a stock operator to two tenants, and runs its programs as Kubernetes would. */
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Test } from 'tap';
import { startChild } from '../../cli/playground/child.ts';
import { reservePort } from '../../cli/playground/ports.ts';
import { publishOperator } from '../clients/publishing.ts';
import { API_EXPORTS } from '../support/exports.ts';
import type { Workspace } from '../support/workspace.ts';
import type { Backend } from '../support/world.ts';
import { install } from './recipes.ts';
import { isOffline, withTokenFolder } from './sandbox.ts';
import { watchForStrays } from './strays.ts';

export type Stage = Awaited<ReturnType<typeof publishTo>>;

const NO_LOOK_UPS = { AWS_EC2_METADATA_DISABLED: 'true', OTEL_SDK_DISABLED: 'true' };
const LOG_TAIL = 12_000;

export const tools = await install('tools');

export async function freePort(t: Test): Promise<number> {
  const reserved = await reservePort();
  t.teardown(() => reserved.release());
  return reserved.port;
}

/** `flags` are those of `wildgate publish`. They never hold a mode, which it must pick by itself. */
export async function publishTo(t: Test, backend: Backend, name: string, flags: string) {
  if (!isOffline()) throw new Error('Operators run only in a network without a way out. Use `npm run test:operators`.');
  const { world, gateway, podOf, bind } = await publishOperator(t, backend, name, flags, { tenants: 2 });
  const { home, dir } = world;
  const tenants = world.tenants as [Workspace, Workspace];
  await bind(tenants);
  const { annotations = {} } = (await home.client.get(`${API_EXPORTS}/${name}`)).metadata;

  /** It runs until the test ends. If the test fails, the end of its output is printed. */
  function start(title: string, [command, ...args]: string[], variables: Record<string, string> = {}) {
    const log = join(dir, `${title}.log`);
    const env = { PATH: process.env.PATH, HOME: dir, ...NO_LOOK_UPS, ...variables };
    const child = startChild(command!, args, { title, log, env });
    const output = () => readFile(log, 'utf8');
    t.teardown(async () => {
      await child.kill();
      if (!t.passing()) console.error(`The output of ${title}:\n${(await output()).slice(-LOG_TAIL)}`);
    });
    return { output };
  }

  /** Runs `program` with the arguments, variables and token of a printed Deployment's container. */
  async function startPod(deployment: string, program: string, ...more: string[]) {
    const { args = [], env, namespace, target } = await podOf(deployment);
    const folder = join(dir, deployment);
    await mkdir(folder);
    for (const [file, text] of Object.entries({ token: target.token, 'ca.crt': target.ca, namespace }))
      await writeFile(join(folder, file), String(text));
    const filled = args.map((arg: string) => arg.replace(/\$\((\w+)\)/g, (_, variable) => env[variable]));
    return start(deployment, [tools.program('bwrap'), ...withTokenFolder(folder), program, ...filled, ...more], env);
  }

  return {
    world,
    gateway,
    home,
    tenants,
    /** What `publish` chose: the mode, and the profile if there is one. */
    choice: [annotations['wildgate.dev/mode'], annotations['wildgate.dev/flat-profile']].filter(Boolean).join(' '),
    start,
    startPod,
    watchForStrays: () => watchForStrays(world),
  };
}
