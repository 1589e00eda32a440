/** Asks a server's `/readyz`, once. */
import { Lifetime } from '../lib/async/clock.ts';
import { messageOf } from '../lib/kube/status.ts';
import { streamOf } from './message.ts';
import type { Upstream } from './upstream.ts';

export const readyzTimeoutMs = 3000;

export type ReadyzResult =
  { type: 'ready' } | { type: 'unready' | 'unreachable' | 'silent'; why: string; code?: number };

export function askReadyz(
  { server, healthPath, clock }: Upstream,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<ReadyzResult> {
  return new Lifetime(signal).endAfter(clock, timeoutMs).run(async (asking) => {
    try {
      const reply = await server.send(
        { method: 'GET', path: `${healthPath}/readyz`, isProbe: true },
        undefined,
        asking,
      );
      await streamOf(reply).forEach(() => {});
      const { code } = reply;
      return code === 200
        ? { type: 'ready' }
        : { type: 'unready', why: `it is not ready (/readyz answers ${code})`, code };
    } catch (error) {
      return { type: asking.aborted || isTimeout(error) ? 'silent' : 'unreachable', why: messageOf(error) };
    }
  });
}

/** The transport's own limits, on connecting and on the first byte, may be shorter than the probe's. */
const isTimeout = (error: unknown): boolean => /time.?out|timed out|no answer within/i.test(messageOf(error));
