/** Asks a server's `/readyz`, once. */
import { Lifetime } from '../lib/async/clock.ts';
import { messageOf } from '../lib/kube/status.ts';
import { streamOf } from './message.ts';
import { NotSent } from './server.ts';
import type { Upstream } from './upstream.ts';

export const readyzTimeoutMs = 3000;

export type ReadyzResult =
  { type: 'ready' } | { type: 'unready' | 'unreachable' | 'silent'; why: string; code?: number };

/**
 * With `mayShare` it first tries the HTTP/2 connection of discovery and watches, which spares a TLS handshake. If that
 * connection breaks, the server may still be well, so it is asked again on another.
 */
export function askReadyz(
  { server, healthPath, clock }: Upstream,
  timeoutMs: number,
  signal: AbortSignal,
  { mayShare = false } = {},
): Promise<ReadyzResult> {
  return new Lifetime(signal).endAfter(clock, timeoutMs).run(async (asking) => {
    async function ask(isBulk: boolean): Promise<number> {
      const request = { method: 'GET', path: `${healthPath}/readyz`, isProbe: true, isBulk };
      const reply = await server.send(request, undefined, asking);
      await streamOf(reply).forEach(() => {});
      return reply.code;
    }
    try {
      const code = await ask(mayShare).catch((error: unknown) =>
        mayShare && !asking.aborted && !(error instanceof NotSent) ? ask(false) : Promise.reject(error),
      );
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
