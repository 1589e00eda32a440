import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { pipeline, type Writable } from 'node:stream';
import { constants, createGzip } from 'node:zlib';
import { LiveValue, until } from '../lib/async/live.ts';

/** As on an API server, a smaller answer is not worth compressing. */
export const minCompressedBytes = 128 * 1024;
/**
 * Node refuses new HTTP/2 streams while this much waits to be sent on their connection. If whole pages were handed to it,
 * a few lists would keep their client from renewing its Lease.
 */
export const maxSessionMegabytes = 40;
/** A stream sends one piece in each turn of the event loop. */
const maxPieceBytes = 256 * 1024;

export const acceptsGzip = ({ req }: ServerResponse): boolean =>
  /(^|,)\s*gzip\s*(,|$|;\s*q=(?!0(\.0*)?\s*(,|$)))/i.test(req.headers['accept-encoding'] ?? '');

export interface Head {
  code: number;
  headers: OutgoingHttpHeaders;
}

/** Writes a body at the pace of its client. */
export class BodyWriter {
  readonly #raw: ServerResponse;
  #output: Writable;
  /** What waits for the connection to have room. */
  readonly #unsent: Buffer[] = [];
  /** Held back, with the body so far, until it is known whether that is large enough to compress. */
  #head: Head | undefined;
  #heldBytes = 0;
  #full: LiveValue<boolean> | undefined;
  #isEnding = false;

  constructor(raw: ServerResponse, head: Head, mayCompress: boolean) {
    this.#raw = raw;
    this.#output = raw;
    if (mayCompress) this.#head = head;
    else raw.writeHead(head.code, head.headers);
  }

  get isFull(): boolean {
    return this.#full?.value ?? false;
  }

  write(bytes: Buffer): void {
    if (bytes.length <= maxPieceBytes || this.#raw.req.httpVersionMajor === 1) this.#unsent.push(bytes);
    else
      for (let at = 0; at < bytes.length; at += maxPieceBytes)
        this.#unsent.push(bytes.subarray(at, at + maxPieceBytes));
    if (this.#head) this.#heldBytes += bytes.length;
    if (!this.#full?.value) this.#flush();
  }

  /** Ends the body after all that was written. */
  end(): void {
    this.#isEnding = true;
    if (!this.#full?.value) this.#flush();
  }

  /** Resolves when the client has taken what was written, or `signal` aborts. */
  async ready(signal: AbortSignal): Promise<void> {
    if (this.#full?.value) await until(this.#full, (full) => !full, signal);
  }

  #flush(): void {
    if (this.#head && !this.#isEnding && this.#heldBytes < minCompressedBytes) return;
    if (this.#head) this.#sendHead(this.#head);
    for (let piece = this.#unsent.shift(); piece; piece = this.#unsent.shift()) {
      if (this.#output.write(piece)) continue;
      (this.#full ??= new LiveValue(false)).set(true);
      return void this.#output.once('drain', () => this.#flush());
    }
    if (this.#isEnding) this.#output.end();
    if (this.#full?.value) this.#full.set(false);
  }

  #sendHead({ code, headers }: Head): void {
    this.#head = undefined;
    if (this.#heldBytes < minCompressedBytes) return void this.#raw.writeHead(code, headers);
    const vary = [headers.vary ?? [], 'Accept-Encoding'].flat().join(', ');
    this.#raw.writeHead(code, { ...headers, 'content-encoding': 'gzip', vary });
    this.#output = createGzip({ level: constants.Z_BEST_SPEED });
    pipeline(this.#output as ReturnType<typeof createGzip>, this.#raw, () => {});
  }
}
