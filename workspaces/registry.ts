import { type Caller, parseSliceReference } from '../auth/caller.ts';
import { type Clock, within } from '../lib/async/clock.ts';
import { fanOut } from '../lib/async/fan-out.ts';
import { SharedWhileUsed } from '../lib/async/shared-while-used.ts';
import { forbidden, tooMany, unavailable } from '../lib/kube/errors.ts';
import { memoize } from '../lib/memo.ts';
import { upstreamKey } from '../upstream/upstream.ts';
import { Admission } from './admission.ts';
import type { NamedObject } from './endpoint-slices.ts';
import type { Membership, VirtualWorkspace, Workspace } from './membership.ts';
import { endpointKey, isSpelledAlike } from './virtual/address.ts';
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
}

const isServed = ({ virtual: { membership } }: Entry): boolean =>
  !membership.value.refusal && !membership.value.loading;

const clientsWhile = memoize(
  (_membership: Membership) => new WeakMap<Caller, { virtual: VirtualWorkspace; client: VirtualWorkspaceClient }>(),
);

/** Follows each virtual workspace from its first use by an admitted caller until it has been idle for a while. */
export class Registry {
  readonly admission: Admission;
  readonly #backend: AnyBackend;
  readonly #options: RegistryOptions;
  readonly #entries: SharedWhileUsed<Entry>;

  constructor(backend: AnyBackend, options: RegistryOptions) {
    this.#backend = backend;
    this.#options = options;
    this.admission = new Admission(backend);
    this.#entries = new SharedWhileUsed(options.clock, options.idleSeconds * 1000, options.signal, isServed);
  }

  /** Whether two endpoints are one, though one may name its workspace by id and the other by path. */
  async isSame(a: Endpoint, b: Endpoint, signal: AbortSignal): Promise<boolean> {
    if (isSpelledAlike(a, b)) return true;
    if (a.type === 'root' || b.type === 'root' || a.type !== b.type || a.name !== b.name) return false;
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
      return this.#sharedClient(endpoint, await openRoot(this.#backend, signal, caller), caller);

    if (this.#backend.type === 'fleet' && !serviceDefinitions[endpoint.type].openOnFleet) throw onlyOnKcp(endpoint);
    const found = await this.#backend.findWorkspace(endpoint.workspace, signal);
    const { home, referenced } =
      found && this.admission.needsNoReview(endpoint, caller)
        ? { home: found, referenced: undefined }
        : await this.admission.admit(endpoint, found, caller, verb, signal);
    const canonical: ServiceEndpoint = { type: endpoint.type, workspace: home.id, name: endpoint.name };
    const { endpointSlice } = caller.scope;
    const slice = endpointSlice === undefined ? undefined : await this.#findSlice(endpointSlice, home, signal);
    if (slice) canonical.slice = slice.workspace.id === home.id ? slice.name : `${slice.workspace.id}:${slice.name}`;
    const virtual = this.#use(canonical, home, signal, { slice, referenced });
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
    return this.#sharedClient(canonical, virtual, caller);
  }

  async #clientOf(
    { endpoint, virtual }: Pick<Entry, 'endpoint' | 'virtual'>,
    caller: Caller,
    verb: string,
    signal: AbortSignal,
  ): Promise<VirtualWorkspaceClient> {
    const own = virtual.forCaller && (await virtual.forCaller(caller, verb, signal));
    return this.#sharedClient(endpoint, own ?? virtual, caller);
  }

  /**
   * A caller's requests share one client, and so what it has worked out, until the members change. A selector also
   * depends on the labels of workspaces that are no members, so a caller with one always gets a new client.
   */
  #sharedClient(endpoint: Endpoint, virtual: VirtualWorkspace, caller: Caller): VirtualWorkspaceClient {
    const clients = clientsWhile(virtual.membership.value);
    const known = clients.get(caller);
    if (known?.virtual === virtual) return known.client;
    const client = new VirtualWorkspaceClient(endpoint, virtual, this.#backend, caller);
    if (caller.scope.selector === undefined) clients.set(caller, { virtual, client });
    return client;
  }

  /** The virtual workspaces that are being followed and that the caller may read. This call does not keep them open. */
  async inUse(
    caller: Caller,
    signal: AbortSignal,
    isWanted?: (endpoint: ServiceEndpoint, home: Workspace) => boolean,
  ): Promise<VirtualWorkspaceClient[]> {
    const entries = this.#entries
      .values()
      .filter((entry) => isServed(entry) && (isWanted?.(entry.endpoint, entry.virtual.home) ?? true));
    const clientIfAllowed = async (entry: Entry): Promise<VirtualWorkspaceClient[]> => {
      const may = await this.admission.mayEnter(entry, entry.virtual.home, caller, 'list', signal).catch(() => false);
      return may ? [await this.#clientOf(entry, caller, 'list', signal)] : [];
    };
    return (await fanOut(entries, clientIfAllowed, signal)).flat();
  }

  async #findSlice(reference: string, home: Workspace, signal: AbortSignal): Promise<NamedObject> {
    const { workspace: given, name } = parseSliceReference(reference);
    const workspace = given === undefined ? home : await this.#backend.findWorkspace(given, signal);
    if (workspace) return { workspace, name };
    throw forbidden(
      `the token's endpoint slice is in workspace "${given}", which does not exist or the gateway's credentials cannot enter`,
    );
  }

  #use(
    endpoint: ServiceEndpoint,
    home: Workspace,
    signal: AbortSignal,
    { slice, referenced }: RelatedObjects,
  ): VirtualWorkspace {
    const { maxVirtualWorkspaces } = this.#options;
    // A caller must get what it was authorized for, though the reference may have changed since.
    const key = `${upstreamKey(home.upstream)} ${endpointKey(endpoint)} ${referenced?.workspace.id} ${referenced?.name}`;
    if (!this.#entries.makeRoom(key, maxVirtualWorkspaces))
      throw tooMany('virtual workspaces in use', maxVirtualWorkspaces, 'maxVirtualWorkspaces');
    const open = (following: AbortSignal): Entry => ({
      endpoint,
      referenced,
      virtual: openService(this.#backend, endpoint, home, following, referenced ?? slice),
    });
    return this.#entries.use(key, open, signal).virtual;
  }
}
