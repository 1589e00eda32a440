/** What the scenes of the `faults` benchmark share. */
import { setTimeout as delay } from 'node:timers/promises';
import type { Bench, Figure } from '../../benchmark.ts';
import { Client } from '../../client.ts';
import { type RunningGateway, startGateway, wildgate } from '../../gateway.ts';
import { sum } from '../../samples.ts';
import type { FleetScript } from '../../scripted/script.ts';
import { type ScriptedUpstream, startScripted } from '../../scripted/upstream.ts';

/** One burst or fault. What it defers is stopped before the next scene. It throws if an answer is wrong or missing. */
export interface Scene {
  title: string;
  run(bench: Bench, title: string): Promise<Figure[]>;
}

export interface Stage {
  upstream: ScriptedUpstream;
  gateway: RunningGateway;
  /** Opens a connection to a virtual workspace and view, such as `/flat`. */
  connect(this: void, path: string, options?: Parameters<RunningGateway['endpoint']>[1]): Promise<Client>;
}

/** A scripted fleet, behind a gateway whose heap may not pass 256 MB. */
export async function startStage(
  bench: Bench,
  script: Omit<FleetScript, 'backend'>,
  flags: string[] = [],
): Promise<Stage> {
  const upstream = await startScripted(bench, { backend: 'fleet', ...script });
  const gateway = await startGateway(bench, upstream.kubeconfig, flags, wildgate, ['--max-old-space-size=256']);
  return {
    upstream,
    gateway,
    async connect(path, options) {
      const client = new Client(await gateway.endpoint(path, options));
      bench.defer(() => client.close());
      return client;
    },
  };
}

/** One sample that must stay under `limit`. */
export const under = (measure: string, subject: string, value: number, limit: number, unit: string): Figure => ({
  measure,
  subject,
  unit,
  samples: [value],
  target: { text: `under ${limit} ${unit}`.trim(), isMet: value < limit },
});

export const atMost = (measure: string, subject: string, value: number, limit: number, unit = ''): Figure => ({
  ...under(measure, subject, value, limit, unit),
  target: { text: `at most ${limit} ${unit}`.trim(), isMet: value <= limit },
});

export const configMaps = '/api/v1/configmaps';

/** The requests that all members together get during `work`. */
export async function requestsDuring(upstream: ScriptedUpstream, work: () => Promise<unknown>): Promise<number> {
  const total = async (): Promise<number> => sum((await upstream.counts()).map(({ requests }) => requests));
  const before = await total();
  await work();
  return (await total()) - before;
}

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/** The longest that `path` took, in seconds, when asked every 10 ms during `work`. */
export async function slowestDuring(client: Client, path: string, work: () => Promise<unknown>): Promise<number> {
  await client.get(path);
  let [slowest, isOver] = [0, false];
  const ask = async (): Promise<void> => {
    for (; !isOver; await delay(10)) slowest = Math.max(slowest, await secondsOf(() => client.get(path)));
  };
  await Promise.all([ask(), work().finally(() => (isOver = true))]);
  return slowest;
}
