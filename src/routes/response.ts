import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { mediaTypes } from '../kube/body.ts';
import { Cell, until } from '../kube/live.ts';
import type { WorkspaceId } from '../kube/resource.ts';
import type { StatusError } from '../kube/status.ts';

export const clusterHeader = 'x-kubernetes-cluster';

const mostWarnings = 20;

/** The client's end of a request, over HTTP/1.1 or HTTP/2. */
export class Response {
  /** The one workspace that the request came to mean. */
  workspace: WorkspaceId | undefined;
  readonly raw: ServerResponse;
  readonly #onBegin: (code: number, refusal?: StatusError) => void;
  readonly #warnings = new Set<string>();
  readonly #full = new Cell(false);
  #begun = false;

  /** `onBegin` is told once how the request was answered. */
  constructor(raw: ServerResponse, onBegin: (code: number, refusal?: StatusError) => void) {
    this.raw = raw;
    this.#onBegin = onBegin;
  }

  get begun(): boolean {
    return this.#begun;
  }

  /** Has no effect once the headers are out. */
  warn(texts: Iterable<string>): void {
    for (const text of texts) if (this.#warnings.size < mostWarnings) this.#warnings.add(text);
  }

  /** Notes an answer that is not written through here: a switch of protocols, or none because the client left. */
  note(code: number, refusal?: StatusError): void {
    if (!this.#begun) this.#onBegin(code, refusal);
    this.#begun = true;
  }

  begin(code: number, { warning: passed, ...headers }: OutgoingHttpHeaders, refusal?: StatusError): void {
    const warning = [...[passed ?? []].flat().map(String), ...Array.from(this.#warnings, warningHeader)];
    this.note(code, refusal);
    this.raw.writeHead(code, {
      ...headers,
      ...(warning.length > 0 && { Warning: warning }),
      ...(this.workspace && { [clusterHeader]: this.workspace }),
    });
  }

  /** Like `begin`, for a body whose first byte may be long in coming. */
  beginStream(code: number, headers: OutgoingHttpHeaders): void {
    this.begin(code, headers);
    // HTTP/2 has sent them already, and has no such method.
    if (this.raw.req.httpVersionMajor === 1) this.raw.flushHeaders();
  }

  send(code: number, headers: OutgoingHttpHeaders, body: Buffer, refusal?: StatusError): void {
    this.begin(code, { ...headers, 'content-length': body.length }, refusal);
    this.raw.end(body);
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
    if (this.raw.write(bytes) || this.#full.value) return;
    this.#full.set(true);
    this.raw.once('drain', () => this.#full.set(false));
  }

  /** Resolves when the client has taken what was written, or `signal` aborts. */
  async ready(signal: AbortSignal): Promise<void> {
    await until(this.#full, (full) => !full, signal);
  }
}

const warningHeader = (text: string): string =>
  `299 - "${text
    .slice(0, 500)
    .replace(/[^ -~]/g, '?')
    .replace(/["\\]/g, '\\$&')}"`;
