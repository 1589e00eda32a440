/** Sends a generated request by one route, and undoes that route's documented translation in the answer. */
import type { IncomingHttpHeaders } from 'node:http';
import { Pool } from 'undici';
import type { Target } from '../../support/client.ts';
import type { Generated } from './requests.ts';

export type RouteName = 'direct' | 'member' | 'flat';

/** One of three namespaces that get the same writes, each by its own route. */
export interface Twin {
  namespace: string;
  label: string;
  written: Map<string, { resourceVersion?: string; uid?: string }>;
}

export interface Observed {
  code: number;
  headers: IncomingHttpHeaders;
  /** With placeholders for the twin's names. */
  text: string;
}

export class Route {
  readonly name: RouteName;
  /** The number of HTTP requests so far. */
  sent = 0;
  readonly #target: Target;
  readonly #pool: Pool;
  readonly #base: string;
  readonly #prefix: string;

  constructor(name: RouteName, target: Target, member: string) {
    const { origin, pathname } = new URL(target.url);
    this.name = name;
    this.#target = target;
    this.#pool = new Pool(origin, { connect: { ca: target.ca } });
    this.#base = pathname.replace(/\/$/, '');
    this.#prefix = name === 'flat' ? `${member}--` : '';
  }

  /** The answer, and those for the further pages if it is a list. */
  async ask(request: Generated, twin: Twin): Promise<Observed[]> {
    const answer = await this.#send(request, twin);
    const token = request.method === 'GET' && /"continue": ?"([^"]+)"/.exec(answer.text)?.[1];
    if (!token || answer.code !== 200) return [answer];
    return [answer, ...(await this.ask({ ...request, query: { ...request.query, continue: token } }, twin))];
  }

  close(): Promise<void> {
    return this.#pool.destroy();
  }

  async #send({ method, path, query, headers, body, subject = '' }: Generated, twin: Twin): Promise<Observed> {
    const namespace = this.#prefix + twin.namespace;
    const { resourceVersion = '1', uid = 'none' } = twin.written.get(subject) ?? {};
    const values = { ns: namespace, id: twin.label, rv: resourceVersion, uid };
    const fill = (text: string) => text.replace(/@(ns|id|rv|uid)@/g, (_, key: keyof typeof values) => values[key]);
    const search = new URLSearchParams();
    for (const [name, value] of Object.entries(query)) if (value !== undefined) search.set(name, fill(value));
    this.sent++;
    const response = await this.#pool.request({
      method,
      path: this.#base + fill(path) + (search.size > 0 ? `?${search}` : ''),
      headers: { ...headers, authorization: `Bearer ${this.#target.token}`, 'user-agent': 'differential' },
      body: body && fill(body),
    });
    const text = await response.body.text();
    if (method !== 'GET' && response.statusCode < 300 && !query.dryRun) {
      const [resourceVersion, uid] = ['resourceVersion', 'uid'].map(
        (key) => new RegExp(`"${key}": ?"([^"]+)"`).exec(text)?.[1],
      );
      twin.written.set(subject, { resourceVersion, uid });
    }
    const unfill = (text: string) => text.replaceAll(namespace, '@ns@').replaceAll(twin.label, '@id@');
    const warning = response.headers.warning && [response.headers.warning].flat().map(unfill);
    return {
      code: response.statusCode,
      headers: { ...response.headers, warning: warning?.toString() },
      text: unfill(text),
    };
  }
}
