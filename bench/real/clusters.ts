import { join } from 'node:path';
import pLimit from 'p-limit';
import { type Cluster, startCluster } from '../../cli/playground/cluster.ts';
import type { Bench } from '../benchmark.ts';
import { startServer } from './server.ts';

/** More at once would only starve each other, and time out. */
const fewAtATime = pLimit(3);

/** A real kube-apiserver. It ends with the benchmark, even if it is still starting. */
export function realCluster(bench: Bench, name: string): Promise<Cluster> {
  return startServer(bench, (signal) =>
    fewAtATime(() => {
      signal.throwIfAborted();
      return startCluster({ name, dir: join(bench.dir, name), binaries: bench.binaries, signal });
    }),
  );
}
