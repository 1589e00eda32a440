import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Http2ServerResponse } from 'node:http2';
import type { FastifyReply } from 'fastify';
import type { WorkspaceId } from '../lib/kube/resource.ts';
import type { StatusError } from '../lib/kube/status.ts';
import { clusterHeader } from '../views/wildcard-view.ts';
import { acceptsGzip, BodyWriter, minCompressedBytes } from './body-writer.ts';

const mostWarnings = 20;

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
  #body: BodyWriter | undefined;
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

  /** Whether what was written waits for the client to take it. */
  get isFull(): boolean {
    return this.#body?.isFull ?? false;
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
   * Like `send`, for one object or document, which takes the raw response. Over HTTP/2 Fastify goes
   * through Node's HTTP/1 interface, which waits for trailers, and that costs a GET over a tenth of its CPU.
   */
  sendObject(code: number, headers: OutgoingHttpHeaders, body: Buffer): void {
    if (body.length >= minCompressedBytes && acceptsGzip(this.raw)) {
      this.begin(code, headers);
      this.write(body);
      return this.end();
    }
    const all = this.#with(headers);
    all['content-length'] = body.length;
    this.hijack(code);
    const { stream } = this.raw as Partial<Pick<Http2ServerResponse, 'stream'>>;
    if (!stream || stream.closed || stream.destroyed) return void this.raw.writeHead(code, all).end(body);
    all[':status'] = code;
    stream.respond(all);
    stream.end(body);
  }

  refuse(refusal: StatusError): void {
    this.refusal = refusal;
    this.send(refusal.code, refusal.headers, refusal.bytes());
  }

  /** Takes the raw response from Fastify. The caller writes all of it, as a switch of protocols does. */
  hijack(code: number): void {
    this.#begun = true;
    this.#reply.hijack();
    this.#onHijack(this.#reply, code);
  }

  /** Starts a body that `write` goes on with. A large one is compressed, if the client allows. */
  begin(code: number, headers: OutgoingHttpHeaders, mayCompress = acceptsGzip(this.raw)): void {
    this.hijack(code);
    this.#body = new BodyWriter(this.raw, { code, headers: this.#with(headers) }, mayCompress);
  }

  /** Like `begin`, but sends the headers and each write at once, for a body that may be long in coming. */
  beginStream(code: number, headers: OutgoingHttpHeaders): void {
    this.begin(code, headers, false);
    // HTTP/2 has sent them already, and has no such method.
    if (this.raw.req.httpVersionMajor === 1) this.raw.flushHeaders();
  }

  write(bytes: Buffer): void {
    this.#body?.write(bytes);
  }

  /** Ends the body after all that was written. */
  end(): void {
    this.#body?.end();
  }

  /** Resolves when the client has taken what was written, or `signal` aborts. */
  ready(signal: AbortSignal): Promise<void> {
    return this.#body?.ready(signal) ?? Promise.resolve();
  }

  /** Drops what the client has not taken, in a way that it cannot mistake for the end of the answer. */
  cutOff(): void {
    this.raw.destroy(new Error('the client is too slow'));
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
