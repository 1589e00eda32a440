import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Http2ServerResponse } from 'node:http2';
import type { FastifyReply } from 'fastify';
import { LiveValue, until } from '../lib/async/live.ts';
import { mediaTypes } from '../lib/kube/body.ts';
import type { WorkspaceId } from '../lib/kube/resource.ts';
import type { StatusError } from '../lib/kube/status.ts';
import { clusterHeader } from '../views/wildcard-view.ts';

const mostWarnings = 20;
/**
 * Node refuses new HTTP/2 streams while 10 MB wait to be sent on their connection. If whole pages were handed to it, a
 * few lists would keep their client from renewing its Lease.
 */
const maxPieceBytes = 64 * 1024;

interface ResponseContext {
  readonly id: string;
  readonly workspace: { id: WorkspaceId } | undefined;
}

/** The answer to one request, over HTTP/1.1 or HTTP/2. Streams and objects take the raw response, and all else goes through Fastify. */
export class Response {
  /** They go with the answer, be it a refusal or not. */
  readonly headers: OutgoingHttpHeaders;
  readonly raw: ServerResponse;
  /** Set if the answer is a refusal. */
  refusal: StatusError | undefined;
  readonly #reply: FastifyReply;
  readonly #context: ResponseContext;
  readonly #onHijack: (reply: FastifyReply, code: number) => void;
  readonly #warnings: string[] = [];
  #full: LiveValue<boolean> | undefined;
  /** What waits for the connection to have room. */
  readonly #unsent: Buffer[] = [];
  #isEnding = false;
  #begun = false;

  /** Fastify runs no `onSend` hook for an answer that takes the raw response, so `onHijack` is called instead. */
  constructor(reply: FastifyReply, context: ResponseContext, onHijack: (reply: FastifyReply, code: number) => void) {
    this.raw = reply.raw;
    this.headers = { 'audit-id': context.id };
    this.#reply = reply;
    this.#context = context;
    this.#onHijack = onHijack;
  }

  /** Whether the status code is out, so that a failure can no longer become a Status. */
  get begun(): boolean {
    return this.#begun;
  }

  /** Has no effect once the headers are out. */
  warn(texts: Iterable<string>): void {
    for (const text of texts)
      if (this.#warnings.length < mostWarnings && !this.#warnings.includes(text)) this.#warnings.push(text);
  }

  send(code: number, headers: OutgoingHttpHeaders, body?: Buffer): void {
    this.#begun = true;
    this.#reply.code(code).headers(this.#with(headers)).send(body);
  }

  /**
   * Like `send`, for the answer to a request for one object, which takes the raw response. Over HTTP/2 Fastify goes
   * through Node's HTTP/1 interface, which waits for trailers, and that costs a GET over a tenth of its CPU.
   */
  sendObject(code: number, headers: OutgoingHttpHeaders, body: Buffer): void {
    const all = this.#with(headers);
    all['content-length'] = body.length;
    this.hijack(code);
    const { stream } = this.raw as Partial<Pick<Http2ServerResponse, 'stream'>>;
    if (!stream || stream.closed || stream.destroyed) return void this.raw.writeHead(code, all).end(body);
    all[':status'] = code;
    stream.respond(all);
    stream.end(body);
  }

  json(value: unknown, contentType: string = mediaTypes.json): void {
    this.send(200, { 'content-type': contentType }, Buffer.from(JSON.stringify(value)));
  }

  refuse(refusal: StatusError): void {
    this.refusal = refusal;
    this.send(refusal.code, refusal.headers, Buffer.from(JSON.stringify(refusal.status)));
  }

  /** Takes the raw response from Fastify. The caller writes all of it, as a switch of protocols does. */
  hijack(code: number): void {
    this.#begun = true;
    this.#reply.hijack();
    this.#onHijack(this.#reply, code);
  }

  /** Starts a body that `write` goes on with. The headers leave with its first bytes. */
  begin(code: number, headers: OutgoingHttpHeaders): void {
    this.hijack(code);
    this.raw.writeHead(code, this.#with(headers));
  }

  /** Like `begin`, but sends the headers at once, for a body whose first byte may be long in coming. */
  beginStream(code: number, headers: OutgoingHttpHeaders): void {
    this.begin(code, headers);
    // HTTP/2 has sent them already, and has no such method.
    if (this.raw.req.httpVersionMajor === 1) this.raw.flushHeaders();
  }

  write(bytes: Buffer): void {
    if (bytes.length <= maxPieceBytes || this.raw.req.httpVersionMajor === 1) this.#unsent.push(bytes);
    else
      for (let at = 0; at < bytes.length; at += maxPieceBytes)
        this.#unsent.push(bytes.subarray(at, at + maxPieceBytes));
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

  /** Drops what the client has not taken, in a way that it cannot mistake for the end of the answer. */
  cutOff(): void {
    this.raw.destroy(new Error('the client is too slow'));
  }

  #flush(): void {
    for (let piece = this.#unsent.shift(); piece; piece = this.#unsent.shift()) {
      if (this.raw.write(piece)) continue;
      (this.#full ??= new LiveValue(false)).set(true);
      return void this.raw.once('drain', () => this.#flush());
    }
    if (this.#isEnding) this.raw.end();
    if (this.#full?.value) this.#full.set(false);
  }

  #with(given: OutgoingHttpHeaders): OutgoingHttpHeaders {
    const all = this.headers;
    for (const name in given) if (name !== 'warning') all[name] = given[name];
    if (given.warning || this.#warnings.length > 0)
      all.Warning = [...[given.warning ?? []].flat().map(String), ...this.#warnings.map(warningHeader)];
    if (this.#context.workspace) all[clusterHeader] = this.#context.workspace.id;
    return all;
  }
}

const warningHeader = (text: string): string =>
  `299 - "${text
    .slice(0, 500)
    .replace(/[^ -~]/g, '?')
    .replace(/["\\]/g, '\\$&')}"`;
