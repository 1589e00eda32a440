import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Http2ServerResponse } from 'node:http2';
import { mediaTypes } from '../lib/kube/body.ts';
import { LiveValue, until } from '../lib/async/live.ts';
import type { WorkspaceId } from '../lib/kube/resource.ts';
import type { StatusError } from '../lib/kube/status.ts';

export const clusterHeader = 'x-kubernetes-cluster';

const mostWarnings = 20;

/** The client's end of a request, over HTTP/1.1 or HTTP/2. */
export class Response {
  /** The one workspace that the request came to mean. */
  workspace: WorkspaceId | undefined;
  /** They go with the answer, be it a refusal or not. */
  readonly headers: OutgoingHttpHeaders;
  readonly raw: ServerResponse;
  readonly id: string;
  readonly #onBegin: (code: number, refusal?: StatusError) => void;
  readonly #warnings: string[] = [];
  #full: LiveValue<boolean> | undefined;
  #begun = false;

  /** `onBegin` is told once how the request was answered. */
  constructor(raw: ServerResponse, id: string, onBegin: (code: number, refusal?: StatusError) => void) {
    this.raw = raw;
    this.id = id;
    this.headers = { 'audit-id': id };
    this.#onBegin = onBegin;
  }

  get begun(): boolean {
    return this.#begun;
  }

  /** Has no effect once the headers are out. */
  warn(texts: Iterable<string>): void {
    for (const text of texts)
      if (this.#warnings.length < mostWarnings && !this.#warnings.includes(text)) this.#warnings.push(text);
  }

  /** Notes an answer that is not written through here: a switch of protocols, or none because the client left. */
  note(code: number, refusal?: StatusError): void {
    if (!this.#begun) this.#onBegin(code, refusal);
    this.#begun = true;
  }

  begin(code: number, headers: OutgoingHttpHeaders): void {
    this.note(code);
    this.raw.writeHead(code, this.#with(headers));
  }

  /** Like `begin`, for a body whose first byte may be long in coming. */
  beginStream(code: number, headers: OutgoingHttpHeaders): void {
    this.begin(code, headers);
    // HTTP/2 has sent them already, and has no such method.
    if (this.raw.req.httpVersionMajor === 1) this.raw.flushHeaders();
  }

  send(code: number, headers: OutgoingHttpHeaders, body: Buffer, refusal?: StatusError): void {
    const all = this.#with(headers);
    all['content-length'] = body.length;
    this.note(code, refusal);
    const { stream } = this.raw as Partial<Pick<Http2ServerResponse, 'stream'>>;
    // Node's HTTP/1 interface to HTTP/2 always waits for trailers, which costs a further frame and a further write.
    if (stream && !stream.closed && !stream.destroyed && this.raw.req.method !== 'HEAD') {
      all[':status'] = code;
      stream.respond(all);
      stream.end(body);
    } else this.raw.writeHead(code, all).end(body);
  }

  json(value: unknown, contentType: string = mediaTypes.json): void {
    this.send(200, { 'content-type': contentType }, Buffer.from(JSON.stringify(value)));
  }

  /** Once the headers are out, only a broken connection can tell the client that the body is not whole. */
  refuse(refusal: StatusError): void {
    if (this.#begun) this.raw.destroy(refusal);
    else this.send(refusal.code, refusal.headers, Buffer.from(JSON.stringify(refusal.status)), refusal);
  }

  write(bytes: Buffer): void {
    if (this.raw.write(bytes) || this.#full?.value) return;
    const full = (this.#full ??= new LiveValue(false));
    full.set(true);
    this.raw.once('drain', () => full.set(false));
  }

  /** Resolves when the client has taken what was written, or `signal` aborts. */
  async ready(signal: AbortSignal): Promise<void> {
    if (this.#full?.value) await until(this.#full, (full) => !full, signal);
  }

  #with(given: OutgoingHttpHeaders): OutgoingHttpHeaders {
    const all = this.headers;
    for (const name in given) if (name !== 'warning') all[name] = given[name];
    if (given.warning || this.#warnings.length > 0)
      all.Warning = [...[given.warning ?? []].flat().map(String), ...this.#warnings.map(warningHeader)];
    if (this.workspace) all[clusterHeader] = this.workspace;
    return all;
  }
}

const warningHeader = (text: string): string =>
  `299 - "${text
    .slice(0, 500)
    .replace(/[^ -~]/g, '?')
    .replace(/["\\]/g, '\\$&')}"`;
