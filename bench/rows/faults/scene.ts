/** What the scenes of the `faults` benchmark share. */
import type { Bench, Figure } from '../../benchmark.ts';
import { type RunningGateway, startGateway, wildgate } from '../../gateway.ts';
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
}

/** A scripted fleet, behind a gateway whose heap may not pass 256 MB. */
export async function startStage(
  bench: Bench,
  script: Omit<FleetScript, 'backend'>,
  flags: string[] = [],
): Promise<Stage> {
  const upstream = await startScripted(bench, { backend: 'fleet', ...script });
  const gateway = await startGateway(bench, upstream.kubeconfig, flags, wildgate, ['--max-old-space-size=256']);
  return { upstream, gateway };
}

export const configMaps = '/api/v1/configmaps';

/** The requests that all members together get during `work`. */
export async function requestsDuring(upstream: ScriptedUpstream, work: () => Promise<unknown>): Promise<number> {
  const before = await upstream.requests();
  await work();
  return (await upstream.requests()) - before;
}
