/** Reads one HTTP/1.1 answer from the bytes of a connection. It refuses whatever could be framed in two ways. */
import { maxHeaderSize } from 'node:http';

export type AnswerHeaders = Record<string, string | string[] | undefined>;

export interface AnswerListener {
  /** Names are in lower case. Interim answers, such as 100, are left out. */
  onHead(code: number, headers: AnswerHeaders): void;
  onBody(chunk: Buffer): void;
}

type Phase = 'head' | 'body' | 'bodyUntilClose' | 'chunkSize' | 'chunk' | 'chunkEnd' | 'trailers' | 'done';

const CR = 13;
const LF = 10;
const headPattern = /^HTTP\/1\.[01] [1-9]\d\d(?: [\t -~\x80-\xff]*)?(?:\r\n[\w!#$%&'*+.^`|~-]+:[\t -~\x80-\xff]*)*$/;
const chunkSizePattern = /^[\da-f]{1,12}(?:;[\t -~]*)?$/i;
const endOfHead = Buffer.from('\r\n\r\n');

const malformed = (what: string): Error => new Error(`its answer is not valid HTTP/1.1: ${what}`);

export class AnswerParser {
  /** Whether the connection can carry another request once the answer is whole. */
  isReusable = false;
  readonly #listener: AnswerListener;
  readonly #isForHead: boolean;
  #phase: Phase = 'head';
  /** The bytes that the body or the chunk still lacks. */
  #missing = 0;
  /** The start of a head or a line whose end has not come. */
  #held: Buffer | undefined;

  constructor(method: string, listener: AnswerListener) {
    this.#isForHead = method === 'HEAD';
    this.#listener = listener;
  }

  /** Whether the end of the connection is the proper end of the answer. */
  get endsWithConnection(): boolean {
    return this.#phase === 'bodyUntilClose';
  }

  /** Takes the next bytes, and says whether the answer is now whole. Throws if it is malformed. */
  read(received: Buffer): boolean {
    const bytes = this.#held ? Buffer.concat([this.#held, received]) : received;
    this.#held = undefined;
    let at = 0;
    while (at < bytes.length && this.#phase !== 'done') at = this.#step(bytes, at);
    // Nothing has asked for these.
    if (at < bytes.length) this.isReusable = false;
    return this.#phase === 'done';
  }

  /** Gives the offset after what it has read. */
  #step(bytes: Buffer, at: number): number {
    const phase = this.#phase;
    if (phase === 'body' || phase === 'chunk' || phase === 'bodyUntilClose') {
      const end = phase === 'bodyUntilClose' ? bytes.length : Math.min(at + this.#missing, bytes.length);
      this.#missing -= end - at;
      if (this.#missing === 0 && phase !== 'bodyUntilClose') this.#phase = phase === 'body' ? 'done' : 'chunkEnd';
      this.#listener.onBody(end - at === bytes.length ? bytes : bytes.subarray(at, end));
      return end;
    }
    const end = phase === 'head' ? bytes.indexOf(endOfHead, at) : endOfLine(bytes, at);
    if ((end < 0 ? bytes.length : end) - at > maxHeaderSize) throw malformed('its headers are too large');
    if (end < 0) {
      this.#held = bytes.subarray(at);
      return bytes.length;
    }
    const text = end === at ? '' : bytes.toString('latin1', at, end);
    if (phase === 'head') this.#readHead(text);
    else this.#readLine(text);
    return end + (phase === 'head' ? 4 : 2);
  }

  #readHead(head: string): void {
    if (!headPattern.test(head)) throw malformed('its status line or a header is malformed');
    const code = Number(head.slice(9, 12));
    if (code === 101) throw malformed('it switches protocols unasked');
    if (code < 200) return;
    const headers = headersOf(head);
    const { connection, 'content-length': length, 'transfer-encoding': encoding } = headers;
    if (this.#isForHead || code === 204 || code === 304) this.#phase = 'done';
    else if (encoding !== undefined) {
      if (length !== undefined || String(encoding).toLowerCase() !== 'chunked')
        throw malformed('its length is unclear');
      this.#phase = 'chunkSize';
    } else if (length !== undefined) {
      if (!/^\d{1,15}$/.test(String(length))) throw malformed('its length is unclear');
      this.#missing = Number(length);
      this.#phase = this.#missing > 0 ? 'body' : 'done';
    } else this.#phase = 'bodyUntilClose';
    const closes = head[7] === '0' || (connection !== undefined && /\bclose\b/i.test(String(connection)));
    this.isReusable = !closes && !this.endsWithConnection;
    this.#listener.onHead(code, headers);
  }

  #readLine(line: string): void {
    if (this.#phase === 'chunkSize') {
      if (!chunkSizePattern.test(line)) throw malformed("a chunk's size is malformed");
      this.#missing = Number.parseInt(line, 16);
      this.#phase = this.#missing > 0 ? 'chunk' : 'trailers';
    } else if (this.#phase === 'chunkEnd') {
      if (line) throw malformed('a chunk is longer than its size');
      this.#phase = 'chunkSize';
    } else if (!line) this.#phase = 'done';
  }
}

/** The offset of the next CRLF, or -1. These lines are so short that a loop is faster than `indexOf`. */
function endOfLine(bytes: Buffer, from: number): number {
  for (let at = from + 1; at < bytes.length; at++) if (bytes[at] === LF && bytes[at - 1] === CR) return at - 1;
  return -1;
}

/** A header that is given more than once becomes an array. */
function headersOf(head: string): AnswerHeaders {
  const headers: AnswerHeaders = {};
  for (let end = head.indexOf('\r'); end >= 0; ) {
    const colon = head.indexOf(':', end);
    const name = head.slice(end + 2, colon).toLowerCase();
    end = head.indexOf('\r', colon);
    const value = head.slice(colon + 1, end < 0 ? head.length : end).trim();
    const earlier = headers[name];
    if (earlier === undefined) headers[name] = value;
    // Otherwise it is a name such as `__proto__`.
    else if (Object.hasOwn(headers, name)) headers[name] = [earlier, value].flat();
  }
  return headers;
}
