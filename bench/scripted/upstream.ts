import { randomUUID } from 'node:crypto';
import { mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Pool } from 'undici';
import { startChild } from '../../cli/playground/child.ts';
import { type NamedServerAccess, writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import { untilReady } from '../../cli/playground/readiness.ts';
import { createAuthority, issueServing } from '../../server/certificates.ts';
import type { Bench } from '../benchmark.ts';
import { sum } from '../samples.ts';
import { type Counts, countsPath, fleetId, type Order, ordersPath, type Script, type Setup } from './script.ts';

const main = fileURLToPath(new URL(`main${extname(import.meta.url)}`, import.meta.url));

export interface ScriptedUpstream {
  /** The file to give a gateway. */
  kubeconfig: string;
  /** Its contexts: a fleet's members, or a kcp's home. */
  endpoints: NamedServerAccess[];
  /** Resolves once the order is carried out. Its events may still be on their way. */
  order(order: Order): Promise<void>;
  /** For each of `endpoints`. The first one's connections include the benchmark's own. */
  counts(): Promise<Counts[]>;
  /** Of all endpoints together. */
  requests(): Promise<number>;
}

/** Runs a scripted upstream as a process of its own, until the benchmark ends. */
export async function startScripted(bench: Bench, script: Script): Promise<ScriptedUpstream> {
  const dir = await mkdtemp(join(bench.dir, 'scripted-'));
  const [setupFile, log, kubeconfig] = [join(dir, 'setup.json'), join(dir, 'log'), join(dir, 'kubeconfig')];
  const authority = await createAuthority('scripted upstream');
  const setup: Setup = { script, tls: await issueServing(authority, ['127.0.0.1']), token: randomUUID() };
  await writeFile(setupFile, JSON.stringify(setup), { mode: 0o600 });

  const child = startChild(process.execPath, [main, setupFile], { title: 'The scripted upstream', log });
  bench.defer(() => child.kill());
  const listening = async (): Promise<string[] | undefined> =>
    /listening on (.+)\n/.exec(await readFile(log, 'utf8'))?.[1]?.split(' ');
  const urls = await untilReady(child, listening, { timeoutMs: 60_000 });
  const endpoints = urls.map((url, index) => ({ name: fleetId(index), url, ca: authority.cert, token: setup.token }));
  await writeKubeconfig(kubeconfig, endpoints);

  // The answer to an order comes at its end, however long that takes.
  const orders = new Pool(new URL(urls[0] ?? '').origin, { connect: { ca: authority.cert }, headersTimeout: 0 });
  bench.defer(() => orders.destroy());
  const headers = { authorization: `Bearer ${setup.token}` };
  async function counts(): Promise<Counts[]> {
    const reply = await orders.request({ method: 'GET', path: countsPath, headers });
    return (await reply.body.json()) as Counts[];
  }
  return {
    kubeconfig,
    endpoints,
    counts,
    requests: async () => sum((await counts()).map(({ requests }) => requests)),
    async order(order) {
      const reply = await orders.request({ method: 'POST', path: ordersPath, headers, body: JSON.stringify(order) });
      const answer = await reply.body.text();
      if (reply.statusCode !== 200) throw new Error(`The order to ${order.to} got ${reply.statusCode}: ${answer}`);
    },
  };
}
