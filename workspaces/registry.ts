import { LRUCache } from 'lru-cache';
import { type Caller, parseSliceReference } from '../auth/caller.ts';
import { type Clock, Lifetime, sleep, within } from '../lib/async/clock.ts';
import { fanOut } from '../lib/async/fan-out.ts';
import { forbidden, tooMany, unavailable } from '../lib/kube/errors.ts';
import { hasCode } from '../lib/kube/status.ts';
import { isAllowed, type Right } from '../upstream/calls.ts';
import { asUnavailable, upstreamKey } from '../upstream/upstream.ts';
import type { NamedObject } from './endpoint-slices.ts';
import type { VirtualWorkspace, Workspace } from './membership.ts';
import { endpointKey } from './virtual/address.ts';
import {
  type AnyBackend,
  type Endpoint,
  onlyOnKcp,
  openRoot,
  openService,
  serviceDefinitions,
  type ServiceEndpoint,
} from './virtual/definitions.ts';
import { VirtualWorkspaceClient } from './virtual-workspace-client.ts';

export interface RegistryOptions {
  maxVirtualWorkspaces: number;
  idleSeconds: number;
  clock: Clock;
  signal: AbortSignal;
}

interface RelatedObjects {
  /** The endpoint slice that the caller's token has chosen. */
  slice?: NamedObject;
  /** What the definition's `findReferenced` found. */
  referenced?: NamedObject;
}

interface Entry extends Pick<RelatedObjects, 'referenced'> {
  endpoint: ServiceEndpoint;
  virtual: VirtualWorkspace;
  lifetime: Lifetime;
  users: number;
  lastUsed: number;
}

/** How long an access review's result is cached. A denial is kept for less time: rights are often given just before they are used. */
const reviewTtlMs = { allowed: 10_000, denied: 500 };

/** Authorizes callers, and follows each virtual workspace from its first use until it has been idle for a while. */
export class Registry {
  readonly #backend: AnyBackend;
  readonly #options: RegistryOptions;
  readonly #entries = new Map<string, Entry>();
  readonly #reviews = new LRUCache<string, boolean>({ max: 10_000, ttl: reviewTtlMs.allowed });

  constructor(backend: AnyBackend, options: RegistryOptions) {
    this.#backend = backend;
    this.#options = options;
  }

  /** Whether two endpoints are one, though one may name its workspace by id and the other by path. */
  async isSame(a: Endpoint, b: Endpoint, signal: AbortSignal): Promise<boolean> {
    if (a.type === 'root' || b.type === 'root') return a.type === b.type;
    if (a.type !== b.type || a.name !== b.name) return false;
    if (a.workspace === b.workspace) return true;
    const [first, second] = await Promise.all(
      [a, b].map(({ workspace }) => this.#backend.findWorkspace(workspace, signal)),
    );
    return first !== undefined && first.id === second?.id;
  }

  /** The virtual workspace stays open at least until `signal` aborts. A caller who is refused has started no watch. */
  async authorize(
    endpoint: Endpoint,
    caller: Caller,
    verb: string,
    signal: AbortSignal,
  ): Promise<VirtualWorkspaceClient> {
    if (endpoint.type === 'root')
      return VirtualWorkspaceClient.of(endpoint, await openRoot(this.#backend, signal, caller), this.#backend, caller);

    if (this.#backend.type === 'fleet' && !serviceDefinitions[endpoint.type].openOnFleet) throw onlyOnKcp(endpoint);
    const found = await this.#backend.findWorkspace(endpoint.workspace, signal);
    const { home, referenced } =
      found && this.#needsNoReview(endpoint, caller)
        ? { home: found, referenced: undefined }
        : await this.#admit(endpoint, found, caller, verb, signal);
    const canonical: ServiceEndpoint = { type: endpoint.type, workspace: home.id, name: endpoint.name };
    const { endpointSlice } = caller.scope;
    const slice = endpointSlice === undefined ? undefined : await this.#findSlice(endpointSlice, home, signal);
    if (slice) canonical.slice = slice.workspace.id === home.id ? slice.name : `${slice.workspace.id}:${slice.name}`;
    const virtual = this.#acquire(canonical, home, signal, { slice, referenced });
    const loaded =
      !virtual.membership.value.loading ||
      (await within(
        this.#options.clock,
        home.upstream.server.timeoutMs,
        virtual.membership,
        ({ loading }) => !loading,
        signal,
      ));
    const { refusal } = virtual.membership.value;
    if (refusal || !loaded) throw refusal ?? unavailable(home.upstream.name, 'it does not answer');
    if (virtual.forCaller) return this.#clientOf({ endpoint: canonical, virtual }, caller, verb, signal);
    return VirtualWorkspaceClient.of(canonical, virtual, this.#backend, caller);
  }

  /** The gateway's own rights open every virtual workspace that refers to nothing outside its home. */
  #needsNoReview({ type }: ServiceEndpoint, { rights }: Caller): boolean {
    return rights.of === 'gateway' && !serviceDefinitions[type].findReferenced;
  }

  /** Throws 403 unless the caller has the right to the virtual workspace. Only the gateway's own tokens learn what is missing. */
  async #admit(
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
    if (await this.#mayEnter({ endpoint, referenced }, home, caller, verb, signal)) return { home, referenced };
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
  async #mayEnter(
    { endpoint, referenced }: Pick<Entry, 'endpoint' | 'referenced'>,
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

  async #clientOf(
    { endpoint, virtual }: Pick<Entry, 'endpoint' | 'virtual'>,
    caller: Caller,
    verb: string,
    signal: AbortSignal,
  ): Promise<VirtualWorkspaceClient> {
    const own = virtual.forCaller && (await virtual.forCaller(caller, verb, signal));
    return VirtualWorkspaceClient.of(endpoint, own ?? virtual, this.#backend, caller);
  }

  /** The virtual workspaces that are being followed and that the caller may read. This call does not keep them open. */
  async inUse(
    caller: Caller,
    signal: AbortSignal,
    isWanted?: (endpoint: ServiceEndpoint, home: Workspace) => boolean,
  ): Promise<VirtualWorkspaceClient[]> {
    const entries = [...this.#entries.values()].filter(
      ({ endpoint, virtual: { membership, home } }) =>
        !membership.value.refusal && !membership.value.loading && (isWanted?.(endpoint, home) ?? true),
    );
    const clientIfAllowed = async (entry: Entry): Promise<VirtualWorkspaceClient[]> => {
      const may = await this.#mayEnter(entry, entry.virtual.home, caller, 'list', signal).catch(() => false);
      return may ? [await this.#clientOf(entry, caller, 'list', signal)] : [];
    };
    return (await fanOut(entries, clientIfAllowed, signal)).flat();
  }

  /** Whether home is known to let the caller list there. It opens nothing, and does not look at a token's scope. */
  async mayList(endpoint: ServiceEndpoint, home: Workspace, caller: Caller, signal: AbortSignal): Promise<boolean> {
    return this.#findReferenced(endpoint, home, signal)
      .then((referenced) => this.#mayEnter({ endpoint, referenced }, home, caller, 'list', signal))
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

  async #findSlice(reference: string, home: Workspace, signal: AbortSignal): Promise<NamedObject> {
    const { workspace: given, name } = parseSliceReference(reference);
    const workspace = given === undefined ? home : await this.#backend.findWorkspace(given, signal);
    if (workspace) return { workspace, name };
    throw forbidden(
      `the token's endpoint slice is in workspace "${given}", which does not exist or the gateway's credentials cannot enter`,
    );
  }

  #acquire(endpoint: ServiceEndpoint, home: Workspace, signal: AbortSignal, objects: RelatedObjects): VirtualWorkspace {
    const { referenced } = objects;
    // A caller must get what it was authorized for, though the reference may have changed since.
    const key = [upstreamKey(home.upstream), endpointKey(endpoint), referenced?.workspace.id, referenced?.name].join(
      ' ',
    );
    const entry = this.#entries.get(key) ?? this.#open(key, endpoint, home, objects);
    const release = (): void => {
      const { refusal, loading } = entry.virtual.membership.value;
      entry.lastUsed = this.#options.clock.now();
      if (--entry.users === 0 && (refusal || loading)) entry.lifetime.end();
    };
    entry.users++;
    if (signal.aborted) release();
    else signal.addEventListener('abort', release);
    return entry.virtual;
  }

  #open(key: string, endpoint: ServiceEndpoint, home: Workspace, { slice, referenced }: RelatedObjects): Entry {
    const { maxVirtualWorkspaces, signal } = this.#options;
    if (this.#entries.size >= maxVirtualWorkspaces) {
      const idle = [...this.#entries.values()].find(({ users }) => users === 0);
      if (!idle) throw tooMany('virtual workspaces in use', maxVirtualWorkspaces, 'maxVirtualWorkspaces');
      idle.lifetime.end();
    }
    const lifetime = new Lifetime(signal);
    const virtual = openService(this.#backend, endpoint, home, lifetime.signal, referenced ?? slice);
    const entry: Entry = { endpoint, referenced, virtual, lifetime, users: 0, lastUsed: 0 };
    this.#entries.set(key, entry);
    lifetime.defer(() => this.#entries.delete(key));
    void this.#endWhenIdle(entry);
    return entry;
  }

  async #endWhenIdle(entry: Entry): Promise<void> {
    const { clock, idleSeconds } = this.#options;
    const { signal } = entry.lifetime;
    for (let idleMs = 0; idleMs < idleSeconds * 1000 && !signal.aborted; ) {
      await sleep(clock, idleSeconds * 1000 - idleMs, signal);
      idleMs = entry.users > 0 ? 0 : clock.now() - entry.lastUsed;
    }
    entry.lifetime.end();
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
