import { readFileSync } from 'node:fs';
import type { IncomingHttpHeaders } from 'node:http';
import { dirname, resolve } from 'node:path';
import { Agent, type Dispatcher } from 'undici';
import { parse } from 'yaml';
import { PATIENCE_MS } from './eventually.ts';
import type { KubeObject } from './objects.ts';
import { Watch } from './watch.ts';

/** A server and credentials. The URL may have a path, which goes before that of every request. */
export interface Target {
  url: string;
  ca?: string;
  token?: string;
  cert?: string;
  key?: string;
}

export interface RequestOptions {
  /** A string or bytes are sent as they are; anything else as JSON. */
  body?: unknown;
  headers?: Record<string, string>;
}

export interface Answer<Body = KubeObject> {
  status: number;
  headers: IncomingHttpHeaders;
  /** Parsed when it is JSON, otherwise the text. */
  body: Body;
}

type HeaderOptions = Pick<RequestOptions, 'headers'>;

const PATCH_TYPES = {
  merge: 'application/merge-patch+json',
  json: 'application/json-patch+json',
  strategic: 'application/strategic-merge-patch+json',
};

/** An answer other than 2xx, to a call that expects success. */
export class Refusal extends Error {
  readonly status: number;
  readonly body: unknown;

  constructor(request: string, { status, body }: Answer<unknown>) {
    super(`${request} got ${status}: ${typeof body === 'string' ? body : JSON.stringify(body)}`);
    this.status = status;
    this.body = body;
  }
}

/** A plain Kubernetes client. It sends paths exactly as given, and never retries. */
export class Client {
  readonly target: Target;
  readonly #agent: Agent;

  constructor(target: Target, agent?: Agent) {
    const { ca, cert, key } = target;
    this.target = target;
    this.#agent = agent ?? new Agent({ connect: { ca, cert, key }, headersTimeout: PATIENCE_MS });
  }

  /** A client for a kubeconfig file's current context, or for the one named. */
  static fromKubeconfig(file: string, context?: string): Client {
    const kubeconfig = parse(readFileSync(file, 'utf8'));
    const entry = (kind: string, name: string) => kubeconfig[`${kind}s`].find((each) => each.name === name)?.[kind];
    const chosen = entry('context', context ?? kubeconfig['current-context']);
    if (!chosen) throw new Error(`${file} has no context "${context ?? kubeconfig['current-context']}".`);
    const [cluster, user = {}] = [entry('cluster', chosen.cluster), entry('user', chosen.user)];
    const pem = (holder: Record<string, string>, key: string) => {
      if (holder[`${key}-data`]) return Buffer.from(holder[`${key}-data`], 'base64').toString();
      return holder[key] && readFileSync(resolve(dirname(file), holder[key]), 'utf8');
    };
    return new Client({
      url: cluster.server.replace(/\/$/, ''),
      ca: pem(cluster, 'certificate-authority'),
      token: user.token,
      cert: pem(user, 'client-certificate'),
      key: pem(user, 'client-key'),
    });
  }

  /** The same credentials at another URL, or at another path of this server. Closing either client closes both. */
  at(url: string): Client {
    return new Client({ ...this.target, url: new URL(url, this.target.url).href }, this.#agent);
  }

  /** Gives whatever the server answers. */
  async request<Body = KubeObject>(method: string, path: string, options: RequestOptions = {}): Promise<Answer<Body>> {
    return readAnswer(await this.#send(method, path, options));
  }

  get(path: string, options?: HeaderOptions): Promise<KubeObject> {
    return this.#succeed('GET', path, options);
  }

  /** `path` is the collection's. */
  create(path: string, body: object, options?: HeaderOptions): Promise<KubeObject> {
    return this.#succeed('POST', path, { ...options, body });
  }

  replace(path: string, body: object, options?: HeaderOptions): Promise<KubeObject> {
    return this.#succeed('PUT', path, { ...options, body });
  }

  /** By default an array is a JSON patch, and an object a merge patch. */
  patch(
    path: string,
    body: object,
    options?: HeaderOptions & { type?: keyof typeof PATCH_TYPES },
  ): Promise<KubeObject> {
    const type = PATCH_TYPES[options?.type ?? (Array.isArray(body) ? 'json' : 'merge')];
    return this.#succeed('PATCH', path, { body, headers: { 'content-type': type, ...options?.headers } });
  }

  /** A forced server-side apply. `path` is the object's. */
  apply(path: string, body: object, options?: HeaderOptions): Promise<KubeObject> {
    const headers = { 'content-type': 'application/apply-patch+yaml', ...options?.headers };
    return this.#succeed('PATCH', withQuery(path, 'fieldManager=wildgate-test&force=true'), { body, headers });
  }

  delete(path: string, options?: RequestOptions): Promise<KubeObject> {
    return this.#succeed('DELETE', path, options);
  }

  /** Resolves once the headers are in. `path` is the collection's, with any query; `watch=true` is added. */
  async watch(path: string, options?: HeaderOptions): Promise<Watch> {
    const response = await this.#send('GET', withQuery(path, 'watch=true'), { ...options, bodyTimeout: 0 });
    if (response.statusCode !== 200) throw new Refusal(`WATCH ${path}`, await readAnswer(response));
    return new Watch(response.headers, response.body);
  }

  /** Drops every connection, open watches included. */
  close(): Promise<void> {
    return this.#agent.destroy();
  }

  async #succeed(method: string, path: string, options?: RequestOptions): Promise<KubeObject> {
    const answer = await this.request(method, path, options);
    if (answer.status >= 300) throw new Refusal(`${method} ${path}`, answer);
    return answer.body;
  }

  #send(method: string, path: string, options: RequestOptions & { bodyTimeout?: number }) {
    const { body, headers = {}, bodyTimeout = PATIENCE_MS } = options;
    const { origin, pathname } = new URL(this.target.url);
    const verbatim = body === undefined || typeof body === 'string' || body instanceof Uint8Array;
    return this.#agent.request({
      origin,
      method,
      path: pathname.replace(/\/$/, '') + path,
      body: verbatim ? body : JSON.stringify(body),
      bodyTimeout,
      headers: {
        ...(this.target.token && { authorization: `Bearer ${this.target.token}` }),
        ...(body !== undefined && { 'content-type': 'application/json' }),
        ...Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value])),
      },
    });
  }
}

async function readAnswer<Body>({ statusCode, headers, body }: Dispatcher.ResponseData): Promise<Answer<Body>> {
  const text = await body.text();
  const isJson = text !== '' && String(headers['content-type']).startsWith('application/json');
  return { status: statusCode, headers, body: isJson ? JSON.parse(text) : text };
}

function withQuery(path: string, query: string): string {
  return `${path}${path.includes('?') ? '&' : '?'}${query}`;
}
