import { mkdtemp, readFile } from 'node:fs/promises';
import { extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type Child, startChild } from '../cli/playground/child.ts';
import type { ServerAccess } from '../cli/playground/kubeconfig.ts';
import { untilReady } from '../cli/playground/readiness.ts';
import { clientConfig, type ClientOptions } from '../server/client-config.ts';
import { State } from '../server/state.ts';
import type { Bench } from './benchmark.ts';
import { Client } from './client.ts';

export const wildgate = fileURLToPath(new URL(`../cli/main${extname(import.meta.url)}`, import.meta.url));

export interface RunningGateway {
  process: Child;
  /** For `path`, a virtual workspace and view. */
  endpoint(path: string, options?: ClientOptions): Promise<ServerAccess>;
  /** A client of that endpoint, until the benchmark ends. */
  connect(path: string, options?: ClientOptions): Promise<Client>;
}

/** Runs `wildgate serve` as users do: TLS, tokens and the audit log are on. It ends with the benchmark at the latest. */
export async function startGateway(
  bench: Bench,
  upstream: string,
  flags: string[] = [],
  program = wildgate,
  ownNodeFlags: string[] = [],
): Promise<RunningGateway> {
  const stateDir = await mkdtemp(join(bench.dir, 'gateway-'));
  const log = join(stateDir, 'gateway.log');
  const args = ['serve', '--kubeconfig', upstream, '--state-dir', stateDir, '--listen', '127.0.0.1:0', ...flags];
  const nodeFlags = [...ownNodeFlags, ...(process.env.BENCH_NODE_FLAGS?.split(' ') ?? [])];
  // V8 shrinks the heap once, 100 s after its last full collection, and is slower for some 20 s afterwards.
  // That would fall into one row for this build and into another for the next.
  if (bench.against.length > 0) nodeFlags.push('--no-memory-reducer');
  const child = startChild(bench.node, [...nodeFlags, program, ...args], { title: 'The gateway', log });
  bench.defer(() => child.kill());
  const listening = async (): Promise<string | undefined> =>
    /listening on (https:[^"]+)/.exec(await readFile(log, 'utf8'))?.[1];
  const server = await untilReady(child, listening, { timeoutMs: 60_000 });

  const state = new State({ stateDir });
  async function endpoint(path: string, options?: ClientOptions): Promise<ServerAccess> {
    const token = /token: (\S+)/.exec(await clientConfig(state, path, { server, ...options }))?.[1] ?? '';
    return { url: server + path.replace(/\/$/, ''), ca: await readFile(join(stateDir, 'ca.crt'), 'utf8'), token };
  }
  async function connect(path: string, options?: ClientOptions): Promise<Client> {
    const client = new Client(await endpoint(path, options));
    bench.defer(() => client.close());
    return client;
  }
  return { process: child, endpoint, connect };
}
