import { aborted, Lifetime } from '../../lib/async/clock.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { type Location, pathOf, resourceName } from '../../lib/kube/resource.ts';
import { hasCode, messageOf, StatusError } from '../../lib/kube/status.ts';
import { findJson, type ResourceAttributes, type Write, writeJson } from '../../upstream/calls.ts';
import type { DiscoveryCache } from '../../upstream/discovery-cache.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import type { Backend, Workspace } from '../../workspaces/membership.ts';
import type { Finding, ReportBuilder } from './report.ts';
import { asSentence } from './wording.ts';
import { streamOf } from '../../upstream/message.ts';

export type Right = Omit<ResourceAttributes, 'name'> & { name?: string; namespace?: string };

export interface DoctorClientOptions {
  /** What findings call the workspace. */
  workspace: string;
  reportBuilder: ReportBuilder;
  timeoutMs: number;
  /** Shared by all that ask the same server. */
  limit: <T>(request: () => Promise<T>) => Promise<T>;
}

/** The server has let a request time out, and is asked no more. */
export class ServerTimeout extends Error {}

/** The longest that an API server waits for a webhook. */
const maxWebhookTimeoutMs = 30_000;
const pageSize = 100;
const maxPages = 100;

const allRights: Right = { verb: '*', group: '*', resource: '*' };

/**
 * All the doctor's requests to one API space: reads, reviews and dry runs, and no way to send anything else.
 * Each is bounded in time, and one that several checks need is sent once.
 */
export class DoctorClient {
  readonly workspace: string;
  readonly upstream: Upstream;
  readonly #options: DoctorClientOptions;
  readonly #responses = new Map<string, Promise<unknown>>();
  #timeout: ServerTimeout | undefined;

  constructor(upstream: Upstream, options: DoctorClientOptions) {
    this.workspace = options.workspace;
    this.upstream = upstream;
    this.#options = options;
  }

  get address(): string {
    return this.upstream.server.connection.origin;
  }

  report(finding: Omit<Finding, 'workspace'>): void {
    const { code, ...rest } = finding;
    this.#options.reportBuilder.add({ code, workspace: this.workspace, ...rest });
  }

  note(text: string): void {
    this.#options.reportBuilder.note(this.workspace, text);
  }

  /** Runs a check of `subject`. Whatever stops it is reported, and stops no other. */
  async check<T>(subject: string, work: () => Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      if (hasCode(error, 403)) this.note(`Not checked: ${subject}, which the kubeconfig's user may not read.`);
      else if (error instanceof ServerTimeout || this.#isOutage(error)) this.reportUnreachable(messageOf(error));
      else {
        const cause = `The check could not finish: ${asSentence(messageOf(error))}`;
        const fix = "Run the doctor again. If this stays, look at those objects and at the API server's log.";
        this.report({ code: 'check-failed', object: subject, cause, fix });
      }
      return undefined;
    }
  }

  reportUnreachable(why: string): void {
    this.report({
      code: 'unreachable',
      object: `server ${this.address}`,
      cause: `It cannot be reached: ${asSentence(why)} Meanwhile, lists that include it fail with 503.`,
      fix:
        'Start the server, or correct its address or the network path to it. To serve the other members meanwhile, ' +
        'give controllers a kubeconfig made with --skip-unavailable.',
    });
  }

  /** The raw answer of `/readyz`, which tells more than the 503 that the gateway makes of it. */
  readiness(): Promise<{ code: number; body: string }> {
    const { server, healthPath } = this.upstream;
    return this.#requestOnce('readyz', async (signal) => {
      const reply = await server.send({ method: 'GET', path: `${healthPath}/readyz` }, undefined, signal);
      return {
        code: reply.code,
        body: Buffer.concat((await streamOf(reply).take(16).toArray()) as Buffer[]).toString(),
      };
    });
  }

  /** Gives nothing for a 404. With `fresh`, an earlier answer does not count. */
  get<T>(path: string, { fresh = false } = {}): Promise<T | undefined> {
    if (fresh) this.#responses.delete(path);
    return this.#requestOnce(path, (signal) => findJson<T>(this.upstream, path, signal));
  }

  /** A resource that is not served has no objects. */
  async list<T>(location: Location, query: Record<string, string> = {}): Promise<T[]> {
    const objects: T[] = [];
    let next = '';
    for (let pages = 0; pages < maxPages; pages++) {
      const path = pathOf(location, new URLSearchParams({ ...query, limit: String(pageSize), continue: next }));
      const page = await this.get<{ items: T[] | null; metadata: { continue?: string } }>(path);
      objects.push(...(page?.items ?? []));
      next = page?.metadata.continue ?? '';
      if (!next) return objects;
    }
    this.note(`Only the first ${objects.length} ${resourceName(location)} were checked.`);
    return objects;
  }

  /** One object of a collection. Reading it may call a conversion webhook. */
  async first<T>(location: Location, query: Record<string, string> = {}): Promise<T | undefined> {
    const path = pathOf(location, new URLSearchParams({ ...query, limit: '1' }));
    const read = (signal: AbortSignal) => findJson<{ items: T[] | null }>(this.upstream, path, signal);
    return (await this.#requestOnce(path, read, maxWebhookTimeoutMs))?.items?.[0];
  }

  /** The workspace of this name, as the backend knows it. */
  findWorkspace(backend: Backend): Promise<Workspace | undefined> {
    return this.#requestOnce('workspace', (signal) => backend.findWorkspace(this.workspace, signal));
  }

  kinds(discoveryCache: DiscoveryCache): Promise<readonly Kind[]> {
    return this.#requestOnce('discovery', async (signal) => {
      for (;;) {
        // The catalogue is less patient than the doctor, and goes on reading after it has given up on a caller.
        const { kinds, failure } = await discoveryCache.all(Number.POSITIVE_INFINITY);
        if (!failure) return kinds;
        if (signal.aborted || !failure.message.includes('does not answer')) throw failure;
      }
    });
  }

  /** Whether the kubeconfig's user has a right. */
  async isAllowed(right: Right): Promise<boolean> {
    return (await this.#review(allRights)) || this.#review(right);
  }

  /** Takes a write through admission without storing it. Gives the refusal, if there is one. */
  dryRun(method: 'POST' | 'PATCH', location: Location, body: object): Promise<StatusError | undefined> {
    const write = { method, path: pathOf(location, new URLSearchParams({ dryRun: 'All' })), body };
    const attempt = (signal: AbortSignal): Promise<StatusError | undefined> =>
      writeJson(this.upstream, write, signal).then(
        () => undefined,
        (error: unknown) => (error instanceof StatusError ? error : Promise.reject(error)),
      );
    return this.#requestOnce(JSON.stringify(write), attempt, maxWebhookTimeoutMs);
  }

  /** As opposed to a 503 that the server relays from something behind it. */
  #isOutage(error: unknown): boolean {
    return hasCode(error, 503) && error.message.startsWith(this.upstream.name);
  }

  #review(resourceAttributes: Right): Promise<boolean> {
    const write: Write = {
      method: 'POST',
      path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
      body: { apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectAccessReview', spec: { resourceAttributes } },
    };
    return this.#requestOnce(JSON.stringify(write), async (signal) => {
      return (await writeJson<{ status: { allowed: boolean } }>(this.upstream, write, signal)).status.allowed;
    });
  }

  #requestOnce<T>(key: string, work: (signal: AbortSignal) => Promise<T>, extraMs = 0): Promise<T> {
    const response = this.#responses.get(key) ?? this.#options.limit(() => this.#withTimeout(work, extraMs));
    this.#responses.set(key, response);
    return response as Promise<T>;
  }

  /** A race, because neither a TLS handshake nor a credential plugin heeds the signal. */
  #withTimeout<T>(work: (signal: AbortSignal) => Promise<T>, extraMs: number): Promise<T> {
    if (this.#timeout) return Promise.reject(this.#timeout);
    return new Lifetime().endAfter(this.upstream.clock, this.#options.timeoutMs + extraMs).run(async (signal) => {
      const working = work(signal);
      await Promise.race([working.catch(() => {}), aborted(signal)]);
      if (!signal.aborted) return working;
      throw (this.#timeout = new ServerTimeout(messageOf(signal.reason)));
    });
  }
}
