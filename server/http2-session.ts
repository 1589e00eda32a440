/** Frees what a client's HTTP/2 connection no longer needs: streams that were reset, and at last the connection. */
import type { ServerHttp2Session, ServerHttp2Stream } from 'node:http2';
import type { Clock } from '../lib/async/clock.ts';

const idleMs = 72_000;

/**
 * When a client resets a stream with NO_ERROR, as Node's own does, Node waits to send what is queued on it. That can
 * never happen, so the stream would stay, and with it a watch and its upstreams.
 */
export function cleanUpSession(session: ServerHttp2Session, clock: Clock): void {
  const open = new Set<ServerHttp2Stream>();
  let lastUsed = clock.now();
  function forget(this: ServerHttp2Stream): void {
    open.delete(this);
    lastUsed = clock.now();
  }
  // One periodic check. A timer for each idle spell would cost every request of a client that sends one at a time.
  const check = (): void => {
    // Node emits no event for a reset that came after the whole answer was queued.
    for (const stream of open) if (stream.closed) stream.destroy();
    const leftMs = idleMs - (open.size > 0 ? 0 : clock.now() - lastUsed);
    if (leftMs > 0) cancel = clock.after(leftMs, check);
    else session.close();
  };
  let cancel = clock.after(idleMs, check);
  session.once('close', () => cancel());
  session.on('stream', (stream) => open.add(stream.on('aborted', destroySoon).on('close', forget)));
}

/** Node is still closing the stream when it says that it was aborted. */
function destroySoon(this: ServerHttp2Stream): void {
  process.nextTick(() => this.destroy());
}
