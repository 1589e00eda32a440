/** The doctor's client for one workspace or shard, which also reports findings under that workspace's name. */
import { aborted, Lifetime } from '../../lib/async/clock.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { type Location, pathOf, resourceName } from '../../lib/kube/resource.ts';
import { hasCode, messageOf, StatusError } from '../../lib/kube/status.ts';
import type { User } from '../../lib/kube/user.ts';
import { findJson, isAllowed, type ResourceAttributes, type Write, writeJson } from '../../upstream/calls.ts';
import type { DiscoveryCache } from '../../upstream/discovery-cache.ts';
import { streamOf } from '../../upstream/message.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import type { Backend } from '../../workspaces/backend.ts';
import type { Workspace } from '../../workspaces/membership.ts';
import type { Finding, ReportBuilder } from './report.ts';
import { asSentence } from './wording.ts';

export type Right = Omit<ResourceAttributes, 'name'> & { name?: string; namespace?: string };

export interface DoctorClientOptions {
  /** What findings call the workspace. */
  workspace: string;
  reportBuilder: ReportBuilder;
  timeoutMs: number;
  /** Limits concurrent requests. All clients of one server share the limit. */
  limit: <T>(request: () => Promise<T>) => Promise<T>;
}

/** A request timed out. The client fails all later requests with this error, without sending them. */
export class ServerTimeout extends Error {}

/** The longest that an API server waits for a webhook. */
const maxWebhookTimeoutMs = 30_000;
const pageSize = 100;
const maxPages = 100;

const allRights: Right = { verb: '*', group: '*', resource: '*' };

/**
 * Sends only reads, access reviews and dry runs, so the doctor cannot change anything. Each request has a timeout, and
 * its response is cached for the other checks.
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

  /**
   * Runs a check of `subject`. An error becomes a note or a finding and the result is undefined, so other checks go on.
   */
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

  /** The raw response of `/readyz`. Its body names the failing checks, which the gateway's own 503 does not. */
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

  /** Returns undefined for a 404. `fresh` bypasses the cached response. */
  get<T>(path: string, { fresh = false } = {}): Promise<T | undefined> {
    if (fresh) this.#responses.delete(path);
    return this.#requestOnce(path, (signal) => findJson<T>(this.upstream, path, signal));
  }

  /** Lists up to `maxPages` pages. The list is empty if the resource is not served. */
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

  /** Looks this client's workspace up in the backend. */
  findWorkspace(backend: Backend): Promise<Workspace | undefined> {
    return this.#requestOnce('workspace', (signal) => backend.findWorkspace(this.workspace, signal));
  }

  kinds(discoveryCache: DiscoveryCache): Promise<readonly Kind[]> {
    return this.#requestOnce('discovery', async (signal) => {
      for (;;) {
        // The discovery cache times out sooner than the doctor, but keeps reading in the background, so ask it again.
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

  /** Whether another user has a right. */
  isUserAllowed(user: User, right: ResourceAttributes): Promise<boolean> {
    return this.#requestOnce(JSON.stringify([user, right]), (signal) => isAllowed(this.upstream, user, right, signal));
  }

  /** Sends a write with `dryRun=All`. Returns the API server's error, if it refuses. */
  dryRun(method: 'POST' | 'PATCH', location: Location, body: object): Promise<StatusError | undefined> {
    const write = { method, path: pathOf(location, new URLSearchParams({ dryRun: 'All' })), body };
    const attempt = (signal: AbortSignal): Promise<StatusError | undefined> =>
      writeJson(this.upstream, write, signal).then(
        () => undefined,
        (error: unknown) => (error instanceof StatusError ? error : Promise.reject(error)),
      );
    return this.#requestOnce(JSON.stringify(write), attempt, maxWebhookTimeoutMs);
  }

  /** Whether the server itself is down, as opposed to relaying a 503 from something behind it. */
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

  /** Races `work` against the timeout, because TLS handshakes and credential plugins ignore the abort signal. */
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
