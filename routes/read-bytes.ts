import type { IncomingMessage } from 'node:http';
import { badHttp, tooLarge } from '../lib/kube/errors.ts';

/**
 * A request's body. One over the limit is read on and dropped, because a client that is still sending would not see the
 * refusal. So is the rest of one once `signal` has aborted.
 */
export function readBytes(raw: IncomingMessage, limit: number, signal?: AbortSignal): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    const declared = Number(raw.headers['content-length']);
    let size = 0;
    const cutOff = (): void => reject(badHttp(400, 'its body broke off'));
    signal?.throwIfAborted();
    signal?.addEventListener('abort', () => {
      chunks.length = 0;
      cutOff();
    });
    raw.on('data', (chunk: Buffer) => {
      if (signal?.aborted) return;
      size += chunk.length;
      if (size <= limit && !(declared > limit)) return void chunks.push(chunk);
      chunks.length = 0;
      reject(tooLarge("The body's size in bytes", limit, 'maxBodyBytes'));
    });
    if (declared > limit) reject(tooLarge("The body's size in bytes", limit, 'maxBodyBytes'));
    // Over HTTP/2 a reset stream ends like a whole one.
    raw.once('end', () => (raw.aborted || size < declared ? cutOff() : resolve(Buffer.concat(chunks))));
    raw.once('error', cutOff).once('close', cutOff);
  });
}
