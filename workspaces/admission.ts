import { LRUCache } from 'lru-cache';
import type { Caller } from '../auth/caller.ts';
import { forbidden } from '../lib/kube/errors.ts';
import { hasCode } from '../lib/kube/status.ts';
import { isAllowed, type Right } from '../upstream/calls.ts';
import { asUnavailable, upstreamKey } from '../upstream/upstream.ts';
import type { NamedObject } from './endpoint-slices.ts';
import type { Workspace } from './membership.ts';
import { type AnyBackend, openRoot, serviceDefinitions, type ServiceEndpoint } from './virtual/definitions.ts';

/** How long an access review's result is cached. A denial is kept for less time: rights are often given just before they are used. */
const reviewTtlMs = { allowed: 10_000, denied: 500 };

/** Decides who may enter a virtual workspace, by access reviews in its home. It opens none. */
export class Admission {
  readonly #backend: AnyBackend;
  readonly #reviews = new LRUCache<string, boolean>({ max: 10_000, ttl: reviewTtlMs.allowed });

  constructor(backend: AnyBackend) {
    this.#backend = backend;
  }

  /** The gateway's own rights open every virtual workspace that refers to nothing outside its home. */
  needsNoReview({ type }: ServiceEndpoint, { rights }: Caller): boolean {
    return rights.of === 'gateway' && !serviceDefinitions[type].findReferenced;
  }

  /** Throws 403 unless the caller has the right to the virtual workspace. Only the gateway's own tokens learn what is missing. */
  async admit(
    endpoint: ServiceEndpoint,
    home: Workspace | undefined,
    caller: Caller,
    verb: string,
    signal: AbortSignal,
  ): Promise<{ home: Workspace; referenced?: NamedObject }> {
    const isGateway = caller.rights.of === 'gateway';
    if (!home && isGateway)
      throw forbidden(`workspace "${endpoint.workspace}" does not exist, or the gateway's credentials cannot enter it`);
    const refuse = (): never => {
      const where = `in workspace "${endpoint.workspace}"`;
      throw forbidden(`user ${JSON.stringify(caller.user.name)} needs ${describeRight(endpoint, verb)} ${where}`);
    };
    if (!home) return refuse();
    const referenced = await this.#findReferenced(endpoint, home, signal).catch((error: unknown) =>
      hasCode(error, 404) && !isGateway ? refuse() : Promise.reject(error),
    );
    if (await this.mayEnter({ endpoint, referenced }, home, caller, verb, signal)) return { home, referenced };
    if (!isGateway) return refuse();
    throw forbidden(
      `"${endpoint.name}" refers to another workspace, so it takes a token made with --as, or a user's own`,
    );
  }

  async #findReferenced(
    { type, name }: ServiceEndpoint,
    home: Workspace,
    signal: AbortSignal,
  ): Promise<NamedObject | undefined> {
    const backend = this.#backend;
    return backend.type === 'kcp' ? serviceDefinitions[type].findReferenced?.(backend, home, name, signal) : undefined;
  }

  /**
   * Home's owner chooses what is referenced. So a reference to another workspace never lends the gateway's own rights,
   * and a right in that workspace does not open home.
   */
  async mayEnter(
    { endpoint, referenced }: { endpoint: ServiceEndpoint; referenced?: NamedObject },
    home: Workspace,
    caller: Caller,
    verb: string,
    signal: AbortSignal,
  ): Promise<boolean> {
    const { workspace, name } = referenced ?? { workspace: home, name: endpoint.name };
    const isInHome = workspace.id === home.id;
    if (caller.rights.of === 'gateway') return isInHome;
    if (!isInHome && !(await this.#mayUse(home, caller, { verb: 'get', path: '/api' }, signal))) return false;
    return this.#mayUse(workspace, caller, serviceDefinitions[endpoint.type].requiredRight(name, verb), signal);
  }

  /** Whether home is known to let the caller list there. It opens nothing, and does not look at a token's scope. */
  async mayList(endpoint: ServiceEndpoint, home: Workspace, caller: Caller, signal: AbortSignal): Promise<boolean> {
    return this.#findReferenced(endpoint, home, signal)
      .then((referenced) => this.mayEnter({ endpoint, referenced }, home, caller, 'list', signal))
      .catch(() => false);
  }

  /** Whether the kubeconfig's current context lets the caller get a path that is no resource. */
  async mayGet(path: string, caller: Caller, signal: AbortSignal): Promise<boolean> {
    if (caller.rights.of === 'gateway') return false;
    return this.#mayUse((await openRoot(this.#backend, signal, caller)).home, caller, { verb: 'get', path }, signal);
  }

  async #mayUse(home: Workspace, caller: Caller, right: Right, signal: AbortSignal): Promise<boolean> {
    const given = this.#backend.userIn(home.id, caller);
    const user = { ...given, groups: [...new Set([...given.groups, 'system:authenticated'])] };
    const key = JSON.stringify([upstreamKey(home.upstream), user, right]);
    const known = this.#reviews.get(key);
    if (known !== undefined) return known;
    const allowed = await isAllowed(home.upstream, user, right, signal).catch((error: unknown) =>
      Promise.reject(asUnavailable(home.upstream, error)),
    );
    this.#reviews.set(key, allowed, { ttl: allowed ? reviewTtlMs.allowed : reviewTtlMs.denied });
    return allowed;
  }
}

function describeRight({ type, name }: ServiceEndpoint, verb: string): string {
  const definition = serviceDefinitions[type];
  const right = definition.requiredRight(name, verb);
  // kcp allows a path such as /api to whoever may enter the workspace, and this is the right to enter.
  if ('path' in right) return 'the verb access on the non-resource URL "/"';
  const needed = `the verb ${right.verb} on ${[right.resource, right.subresource].filter(Boolean).join('/')}`;
  if (definition.findReferenced) return `${needed} of the one that is referred to by "${name}"`;
  return right.name ? `${needed} "${right.name}"` : needed;
}
