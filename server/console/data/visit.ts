import { type Caller, isOperator } from '../../../auth/caller.ts';
import { forbidden } from '../../../lib/kube/errors.ts';
import type { Workspace } from '../../../workspaces/membership.ts';
import { formatEndpoint, parseAddress } from '../../../workspaces/virtual/address.ts';
import type { Endpoint } from '../../../workspaces/virtual/definitions.ts';
import type { VirtualWorkspaceClient } from '../../../workspaces/virtual-workspace-client.ts';
import type { OpenStream } from '../../open-streams.ts';
import type { Services } from '../../services.ts';
import { withFullScope } from '../../stages/scope.ts';
import { owners } from '../record/activity.ts';
import { ownerKey } from '../record/owner.ts';
import type { RefusalGroup, Traffic } from './shapes.ts';

const isSlice = (endpoint: Endpoint): boolean => endpoint.type !== 'root' && endpoint.slice !== undefined;

/**
 * The gateway as one request of the console may see it. The tabs read only through this, so the confinement is all here:
 * an operator sees everything, and anyone else their own traffic and the virtual workspaces that are open to them.
 */
export class Visit {
  readonly services: Services;
  readonly caller: Caller;
  readonly isOperator: boolean;
  /** The caller is not confined to one virtual workspace. */
  readonly seesMany: boolean;
  readonly now: number;
  readonly #signal: AbortSignal;
  #virtualWorkspaces: Promise<VirtualWorkspaceClient[]> | undefined;

  constructor(services: Services, caller: Caller, signal: AbortSignal) {
    this.services = services;
    this.caller = withFullScope(caller, services.settings);
    this.isOperator = isOperator(this.caller);
    this.seesMany = this.isOperator || this.caller.scope.path === undefined;
    this.now = services.clock.now();
    this.#signal = signal;
  }

  traffic(): Traffic {
    return this.services.activity.rates.read(this.isOperator ? undefined : this.caller, this.now);
  }

  /**
   * Beside its own, a confined caller gets the reviews by its exports' webhooks in the members that it sees. Who sent
   * the request, and for which object, is the tenant's business.
   */
  async refusals(): Promise<RefusalGroup[]> {
    const { refusals } = this.services.activity;
    if (this.isOperator) return refusals.list(undefined, this.now);
    // The caller's own refusals matter most when its virtual workspace cannot be opened.
    const open = await this.virtualWorkspaces().catch(() => []);
    const byPath = new Map(open.map((each) => [formatEndpoint(each.endpoint), each]));
    const reviews = refusals
      .list(owners.reviews, this.now)
      .filter(({ place, workspace }) => place && byPath.get(place.path)?.memberById(workspace))
      .map((review) => ({ ...review, caller: 'an API server', object: '' }));
    return [...refusals.list(ownerKey(this.caller), this.now), ...reviews];
  }

  streams(): OpenStream[] {
    const { openStreams } = this.services;
    if (this.isOperator) return openStreams.list();
    return openStreams.list(this.caller).filter(({ caller }) => ownerKey(caller) === ownerKey(this.caller));
  }

  /** The token's own virtual workspace or else the root, and then the others in use that are open to the caller. */
  virtualWorkspaces(): Promise<VirtualWorkspaceClient[]> {
    return (this.#virtualWorkspaces ??= Promise.all([
      this.open(this.#own),
      this.seesMany ? this.services.registry.inUse(this.caller, this.#signal) : [],
    ]).then(([own, others]) => {
      // Each endpoint slice of an export is followed by itself. One for each path will do, and the whole is the best.
      const inOrder = others.toSorted((a, b) => Number(isSlice(b.endpoint)) - Number(isSlice(a.endpoint)));
      return [own, ...new Map(inOrder.map((each) => [formatEndpoint(each.endpoint), each])).values()];
    }));
  }

  /** Any virtual workspace that the caller may list, whether or not a client uses it. */
  async open(endpoint: Endpoint): Promise<VirtualWorkspaceClient> {
    const { registry, lookups } = this.services;
    if (!this.seesMany && !(await registry.isSame(this.#own, endpoint, this.#signal)))
      throw forbidden(`the token is confined to ${this.caller.scope.path}`);
    return (await this.#inUse(endpoint)) ?? lookups.registry.authorize(endpoint, this.caller, 'list', this.#signal);
  }

  /** The virtual workspace, if a client uses it. Looking does not keep it open. */
  async #inUse(endpoint: Endpoint): Promise<VirtualWorkspaceClient | undefined> {
    if (endpoint.type === 'root' || this.caller.scope.endpointSlice) return undefined;
    const isWanted = ({ type, name, slice }: typeof endpoint, { id, path }: Workspace): boolean =>
      !slice && type === endpoint.type && name === endpoint.name && [id, path].includes(endpoint.workspace);
    return (await this.services.registry.inUse(this.caller, this.#signal, isWanted))[0];
  }

  /** Call this before reading the members' health. */
  probe(members: readonly Workspace[]): Promise<void> {
    return this.services.lookups.probes.keepProbing(
      members.map(({ upstream }) => upstream),
      this.#signal,
    );
  }

  get #own(): Endpoint {
    return parseAddress(this.caller.scope.path ?? '/').endpoint;
  }
}
