import { aborted, type Clock, Lifetime, sleep } from '../../../lib/async/clock.ts';
import { exponentialMs, failureLog } from '../../../lib/async/retry.ts';
import { TokenBucket } from '../../../lib/async/token-bucket.ts';
import { hasCode } from '../../../lib/kube/status.ts';
import type { Log } from '../../../lib/log.ts';
import { Inputs, NotSynced } from './inputs.ts';

/**
 * `blocked`: the cause, such as a denial, can go away with no event that the binder sees, so it retries with backoff.
 */
export type Outcome = 'settled' | 'blocked';

export interface LoopOptions {
  recheckMs: number;
  clock: Clock;
  log: Log;
  signal: AbortSignal;
}

const firstRetryMs = 100;
const longestRetryMs = 5000;
/** Limits how often one object is reconciled, so that a fight with another writer stays cheap. */
const rate = { perSecond: 5, burst: 30 };

/**
 * Repeats `reconcile` until `signal` aborts: as soon as something that it read changes, with backoff when it fails or
 * is blocked, and otherwise every `recheckMs`. `subject` goes into the log with each new failure.
 */
export async function reconcileLoop(
  subject: object,
  reconcile: (inputs: Inputs) => Promise<Outcome>,
  { recheckMs, clock, log, signal }: LoopOptions,
): Promise<void> {
  const bucket = new TokenBucket(rate);
  const failures = failureLog((reason) =>
    log.warn({ ...subject, reason }, 'the binder could not reconcile an object, and will retry'),
  );
  let retries = 0;

  async function throttle(): Promise<void> {
    const now = clock.now();
    const waitMs = bucket.waitMs(now);
    bucket.take(now);
    if (waitMs > 0) await sleep(clock, waitMs, signal);
  }

  async function attempt(inputs: Inputs): Promise<Outcome> {
    try {
      const outcome = await reconcile(inputs);
      failures.recovered();
      return outcome;
    } catch (error) {
      if (!signal.aborted && !isStaleRead(error)) failures.failed(error);
      return 'blocked';
    }
  }

  for (await throttle(); !signal.aborted; await throttle()) {
    const untilChange = new Lifetime(signal);
    retries = (await attempt(new Inputs(untilChange))) === 'settled' ? 0 : retries + 1;
    const pauseMs =
      retries === 0 ? recheckMs : exponentialMs(retries - 1, firstRetryMs, Math.min(longestRetryMs, recheckMs));
    await aborted(untilChange.endAfter(clock, pauseMs).signal);
  }
}

/** Whether the error only means that an informer's cache was behind, which is not worth logging. */
const isStaleRead = (error: unknown): boolean => error instanceof NotSynced || hasCode(error, 404, 409);
