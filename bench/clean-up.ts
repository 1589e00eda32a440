import { messageOf } from '../lib/kube/status.ts';
import type { Bench } from './benchmark.ts';

/** What has to be stopped, last started first. One failure does not keep the others from running. */
export function cleanUps({ progress }: Pick<Bench, 'progress'>): {
  defer: Bench['defer'];
  stopAll: () => Promise<void>;
} {
  const stops: (() => unknown)[] = [];
  return {
    defer: (stop) => void stops.push(stop),
    async stopAll() {
      for (let stop = stops.pop(); stop; stop = stops.pop()) {
        await Promise.resolve()
          .then(stop)
          .catch((error: unknown) => progress(`Could not clean up: ${messageOf(error)}`));
      }
    },
  };
}

/** Runs a part of a benchmark, and then stops what that part has deferred. */
export async function withOwnCleanUp<T>(bench: Bench, part: (own: Bench) => Promise<T>): Promise<T> {
  const { defer, stopAll } = cleanUps(bench);
  bench.defer(stopAll);
  return part({ ...bench, defer }).finally(stopAll);
}
