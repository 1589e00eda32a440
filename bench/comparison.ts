/** Measures this build side by side with others, to show whether a change has made the gateway slower. */
import type { Bench, Figure } from './benchmark.ts';
import { type RunningGateway, startGateway } from './gateway.ts';
import { interleave, sum } from './samples.ts';

/** How much more CPU than another build this one may take. */
const tolerance = 1.05;

/** Starts this build and then each of `bench.against`, all with the same settings. */
export async function startBuilds(bench: Bench, upstream: string, flags?: string[]): Promise<RunningGateway[]> {
  const gateways = [await startGateway(bench, upstream, flags)];
  for (const program of bench.against) gateways.push(await startGateway(bench, upstream, flags, program));
  return gateways;
}

/**
 * `samplers` has one function for each build, in the order of `startBuilds`, which gives microseconds of CPU.
 * The builds take many short turns, so that a noisy spell hits all alike, and their totals are compared.
 */
export async function compareBuilds(
  bench: Bench,
  measure: string,
  samplers: (() => Promise<number>)[],
): Promise<Figure[]> {
  const [warmUpRounds, rounds] = bench.trial ? [1, 1] : [20, 50];
  bench.progress(measure);
  await interleave(samplers, warmUpRounds, (sample) => sample());
  const [ours = [], ...others] = (await interleave(samplers, rounds, (sample) => sample())).map(
    ({ samples }) => samples,
  );
  return [
    { measure, subject: 'this build', unit: 'µs', samples: ours },
    ...others.map((samples, index) => {
      const ratio = sum(ours) / sum(samples);
      const target = {
        text: `this build at most ${tolerance} × that: ${ratio.toFixed(3)} ×`,
        isMet: ratio <= tolerance,
      };
      return { measure, subject: bench.against[index] ?? '', unit: 'µs', samples, target };
    }),
  ];
}
