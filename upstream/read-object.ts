import { Lifetime } from '../lib/async/clock.ts';
import type { unavailable } from '../lib/kube/errors.ts';
import type { Reservation } from './budget.ts';
import { readReply } from './calls.ts';
import type { Reply } from './message.ts';
import { memberKey, type Upstream } from './upstream.ts';

/** An answer up to this size, such as any Lease, never waits for the budget. */
const freeBytes = 256 * 1024;
/** Above the largest object that an API server stores. */
const reservedBytes = 4 * 2 ** 20;

/**
 * `readReply` for a request that may not be sent twice. Once the answer proves large, the rest of it waits for room in
 * the budget, and then has as long as a page of a list.
 */
export function readObject(
  upstream: Upstream,
  reply: Reply,
  failed: typeof unavailable,
  signal: AbortSignal,
): Promise<Buffer> {
  const { name, server, clock } = upstream;
  const { budget } = server;
  const { body } = reply;
  if (!budget || Buffer.isBuffer(body)) return readReply(name, reply, undefined, failed);

  const reading = new Lifetime(signal);
  let reservation: Reservation | 'waiting' | undefined;
  const reserve = async (): Promise<void> => {
    reservation = 'waiting';
    body.pause();
    const given = await budget.reserve({ bytes: reservedBytes, member: memberKey(upstream) }, reading.signal);
    reservation = given;
    reading.defer(() => given.release()).defer(() => body.destroy(reading.signal.reason as Error));
    if (Number.isFinite(server.listTimeoutMs)) reading.endAfter(clock, server.listTimeoutMs);
    body.resume();
  };
  const onSize = (bytes: number): void => {
    if (bytes > budget.maxAnswerBytes) throw new RangeError(`it is larger than ${budget.maxAnswerBytes / 2 ** 20} MiB`);
    // The wait fails only once the read is over.
    if (!reservation && bytes > freeBytes) reserve().catch(() => {});
    if (typeof reservation === 'object' && !reservation.tryGrow(bytes))
      throw new Error('the gateway has no memory for it now');
  };
  return reading.run(() => readReply(name, reply, onSize, failed));
}
