import { Lifetime, sleep } from '../../lib/async/clock.ts';
import { type Live, LiveValue } from '../../lib/async/live.ts';
import { exponentialMs } from '../../lib/async/retry.ts';
import { messageOf } from '../../lib/kube/status.ts';
import { getJson } from '../../upstream/calls.ts';
import type { Upstream } from '../../upstream/upstream.ts';

const timeoutMs = 10_000;

/**
 * Asks a new cluster until it accepts the gateway's credentials, or `signal` aborts, and then closes the server.
 * The value is why it cannot join yet, and at last `undefined`.
 */
export function awaitFirstAnswer(upstream: Upstream, signal: AbortSignal): Live<string | undefined> {
  const { clock, server } = upstream;
  const problem = new LiveValue<string | undefined>('It is new, and joins once it answers.');
  void new Lifetime(signal)
    .defer(() => server.close())
    .run(async (waiting) => {
      for (let tries = 0; !waiting.aborted; await sleep(clock, exponentialMs(tries++, 250, timeoutMs), waiting)) {
        const failure = await new Lifetime(waiting)
          .endAfter(clock, timeoutMs)
          .run((asking) => getJson(upstream, '/api', asking))
          .then(
            () => undefined,
            (error: unknown) => `It is new, and joins once it answers. So far ${messageOf(error).slice(0, 700)}`,
          );
        if (!waiting.aborted && failure !== problem.value) problem.set(failure);
        if (!failure) return;
      }
    });
  return problem;
}
