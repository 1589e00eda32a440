import { Lifetime } from '../../lib/async/clock.ts';
import type { Bench } from '../benchmark.ts';

/** Starts a server that ends with the benchmark, even if it is still starting. */
export function startServer<Server extends { stop(): unknown }>(
  bench: Bench,
  start: (signal: AbortSignal) => Promise<Server>,
): Promise<Server> {
  const wanted = new Lifetime();
  const starting = start(wanted.signal);
  bench.defer(() => {
    wanted.end();
    return starting.then(
      (server) => server.stop(),
      () => {},
    );
  });
  return starting;
}
