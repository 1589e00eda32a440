/** The requests and replies that pass between the gateway and an API server, and ways to consume a reply's body. */
import { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { concatInSlices, sliceBytes } from '../lib/async/slices.ts';
import type { Upgrade } from '../lib/kube/resource.ts';

export type Headers = Readonly<Record<string, string | string[] | undefined>>;

export interface HttpRequest {
  method: string;
  /** With its query. */
  path: string;
  headers?: Headers;
  body?: Buffer | Readable;
  upgrade?: Upgrade;
  /** The answer may stay silent for ever once it has begun: a watch, a log. */
  endless?: boolean;
  /** A watch, which may share an HTTP/2 connection. Set `endless` too. */
  isWatch?: boolean;
  /** One of many reads that the gateway makes at once: a page of a list, a lookup, discovery. They share connections. */
  isBulk?: boolean;
  /** A bulk read whose answer may be large. That takes less CPU on HTTP/1.1, which it uses if a connection is free. */
  isLarge?: boolean;
  /** The answer is a workload's, not the API server's, so its status code says nothing about the server. */
  opaque?: boolean;
  /** A `/readyz`, which decides whether the server is down. It must never wait behind other requests. */
  isProbe?: boolean;
}

/** Code 101 means that the client's socket has become a tunnel. A body that is a stream must be read or discarded. */
export interface Reply {
  code: number;
  headers: Headers;
  body: Buffer | Readable;
}

export const streamOf = ({ body }: Reply): Readable => (Buffer.isBuffer(body) ? Readable.from([body]) : body);

/** A tenant runs its own server, and must not be able to fill the gateway's memory with one answer. */
const maxAnswerBytes = 256 * 2 ** 20;

/** The most bytes of an answer, or a function that is told its size as it grows and throws to refuse it. */
export type SizeLimit = number | ((bytes: number) => void);

export async function readAll(body: Buffer | Readable, limit: SizeLimit = maxAnswerBytes): Promise<Buffer> {
  if (Buffer.isBuffer(body)) {
    assertWithin(limit, body.length);
    return body;
  }
  const chunks: Buffer[] = [];
  let size = 0;
  // Not `for await`, which joins the chunks that have gathered, and so copies them once more.
  body.on('data', (chunk: Buffer) => {
    try {
      assertWithin(limit, (size += chunk.length));
      chunks.push(chunk);
    } catch (error) {
      chunks.length = 0;
      body.destroy(error as Error);
    }
  });
  await finished(body.resume(), { writable: false });
  if (size > sliceBytes) return concatInSlices(chunks.splice(0), size);
  return chunks.length === 1 ? (chunks.pop() as Buffer) : Buffer.concat(chunks.splice(0));
}

function assertWithin(limit: SizeLimit, bytes: number): void {
  if (typeof limit === 'function') limit(bytes);
  else if (bytes > limit) throw new RangeError(`it is larger than ${limit / 2 ** 20} MiB`);
}

/** Aborts an answer that will not be read. */
export function discard({ body }: Reply): void {
  if (!Buffer.isBuffer(body)) body.on('error', () => {}).destroy();
}

/** Reads a short answer to its end and drops it, so that its connection can be used again. */
export function drain({ body }: Reply): void {
  if (!Buffer.isBuffer(body)) body.on('error', () => {}).resume();
}
