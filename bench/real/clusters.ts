import { join } from 'node:path';
import pLimit from 'p-limit';
import { type Cluster, startCluster } from '../../cli/playground/cluster.ts';
import { Lifetime } from '../../lib/async/clock.ts';
import type { Bench } from '../benchmark.ts';

/** More at once would only starve each other, and time out. */
const fewAtATime = pLimit(3);

/** A real kube-apiserver. It ends with the benchmark, even if it is still starting. */
export function realCluster(bench: Bench, name: string): Promise<Cluster> {
  const wanted = new Lifetime();
  const { signal } = wanted;
  const starting = fewAtATime(() => {
    signal.throwIfAborted();
    return startCluster({ name, dir: join(bench.dir, name), binaries: bench.binaries, signal });
  });
  bench.defer(() => {
    wanted.end();
    return starting.then(
      (cluster) => cluster.stop(),
      () => {},
    );
  });
  return starting;
}
