import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import { SettingsError } from '../../config/settings-error.ts';
import { type Clock, Lifetime } from '../../lib/async/clock.ts';
import { derive, type Live, LiveValue } from '../../lib/async/live.ts';
import type { MemberLabels } from '../../lib/kube/member-labels.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import type { Log } from '../../lib/log.ts';
import { memoize } from '../../lib/memo.ts';
import type { Connection } from '../../upstream/connection.ts';
import { DiscoveryCache } from '../../upstream/discovery-cache.ts';
import type { Health } from '../../upstream/health.ts';
import { Server, type ServerOptions } from '../../upstream/server.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import type { LeftOut, UnsyncedServer, Workspace } from '../membership.ts';
import { enrol, type Enrolled, type EnrolmentOptions } from './enrolment.ts';
import { awaitFirstAnswer } from './first-answer.ts';
import { followInventory } from './inventory/follow.ts';
import type { Entry, Inventory, InventoryState } from './inventory/inventory.ts';

export interface ClusterOptions extends ServerOptions, EnrolmentOptions {
  inventories: readonly Inventory[];
  clock: Clock;
  health?: Health;
}

/** A fleet at one moment. */
export interface Fleet {
  /** Includes those that are broken and count as down. */
  workspaces: ReadonlyMap<WorkspaceId, Workspace>;
  leftOut: readonly LeftOut[];
  /** Of both. */
  labels: ReadonlyMap<WorkspaceId, MemberLabels>;
  /** Has an element while an inventory has never been read. */
  unsynced: readonly UnsyncedServer[];
}

/** An entry that an inventory has gained, while the gateway waits for its first answer. */
interface Newcomer {
  connection: Connection;
  problem: Live<string | undefined>;
  lifetime: Lifetime;
}

const asInventoryUpstream = memoize((home: Upstream): Upstream => ({ ...home, name: 'An inventory of the fleet' }));

/**
 * The clusters of a kubeconfig and of inventories, as workspaces. An entry that is broken is left out, unless a client
 * may hold its objects: then it stays, and is down.
 */
export class Clusters {
  readonly homeId: WorkspaceId;
  readonly #options: ClusterOptions;
  readonly #fleet = new LiveValue<Fleet>({ workspaces: new Map(), leftOut: [], labels: new Map(), unsynced: [] });
  readonly workspaces = derive(this.#fleet, ({ workspaces }) => workspaces);
  readonly #inventories: Map<Inventory, InventoryState>;
  readonly #newcomers = new Map<string, Newcomer>();
  /** So that open watches recognize a workspace that comes back. */
  readonly #removed = new LRUCache<string, Workspace>({ max: 1000 });
  /** Inventories' first entries, until they are enrolled. They need not answer first: they may have been served before a restart. */
  readonly #firstRead = new Set<string>();
  readonly #open = new Lifetime();
  #contexts: readonly Entry[] = [];

  constructor(contexts: readonly Entry[], options: ClusterOptions) {
    this.#options = options;
    this.#inventories = new Map(options.inventories.map((inventory) => [inventory, {}]));
    this.homeId = this.#homeIn(contexts).id;
    this.setContexts(contexts);
  }

  get fleet(): Live<Fleet> {
    return this.#fleet;
  }

  get home(): Workspace {
    return this.#fleet.value.workspaces.get(this.homeId) as Workspace;
  }

  /** Those that are left out, and those that count as down. */
  get broken(): LeftOut[] {
    const { workspaces, leftOut } = this.#fleet.value;
    const down = [...workspaces.values()].flatMap(({ id, context = id, upstream }) => {
      const { problem } = upstream.server.connection;
      return problem ? [{ id, context, problem }] : [];
    });
    return [...down, ...leftOut];
  }

  /** The inventories that have never been read. */
  get unreadInventories(): { name: string; failure: string }[] {
    return [...this.#inventories].flatMap(([{ name }, { entries, failure = 'It has not answered.' }]) =>
      entries ? [] : [{ name, failure }],
    );
  }

  /** Takes a new state of the kubeconfig. Throws and changes nothing unless home is usable in it. */
  setContexts(contexts: readonly Entry[]): void {
    this.#homeIn(contexts);
    this.#contexts = contexts;
    this.#update();
  }

  /** Keeps the workspaces in step with the inventories, until `signal` aborts. */
  followInventories(log: Log, signal: AbortSignal): void {
    const home = derive(this.#fleet, () => [this.home.upstream] as const);
    for (const inventory of this.#options.inventories) {
      const apply = (state: InventoryState): void => {
        if (!this.#inventories.get(inventory)?.entries)
          for (const { key } of state.entries ?? []) this.#firstRead.add(key);
        this.#inventories.set(inventory, state);
        this.#update();
      };
      followInventory(inventory, apply, { home, log, signal });
    }
  }

  close(): void {
    this.#open.end();
    for (const { upstream } of this.workspaces.value.values()) upstream.server.close();
  }

  #homeIn(contexts: readonly Entry[]): Enrolled {
    const { context } = this.#options;
    const home = enrol([contexts], new Map(), this.#options).find(({ key }) => key === context);
    if (home?.connection) return home;
    throw new SettingsError(home?.problem ?? `The kubeconfig no longer has the home context "${context}".`);
  }

  #update(): void {
    if (this.#open.signal.aborted) return;
    const previous = this.#fleet.value.workspaces;
    const states = [...this.#inventories.values()];
    const holders = new Map([...previous].map(([id, { context = id }]) => [id, context]));
    // An inventory waits for those before it, or whichever answered first would win a contested id.
    const firstUnread = states.findIndex(({ entries }) => !entries);
    const groups = states.slice(0, firstUnread < 0 ? undefined : firstUnread).map(({ entries = [] }) => entries);
    const entries = enrol([this.#contexts, ...groups], holders, { ...this.#options, hasUnread: firstUnread >= 0 });
    const admitted = new Set(this.#contexts.map(({ key }) => key));
    for (const { key } of entries) if (this.#firstRead.delete(key)) admitted.add(key);
    const workspaces = new Map<WorkspaceId, Workspace>();
    const leftOut: LeftOut[] = [];
    for (const entry of entries) {
      const { id, key: context, connection, isRequired } = entry;
      const served = holders.get(id) === context ? previous.get(id) : undefined;
      const problem = connection && !served && !admitted.has(context) ? this.#tryOut(entry, connection) : entry.problem;
      if (problem !== undefined && !served && !isRequired) leftOut.push({ id, context, problem });
      else workspaces.set(id, this.#workspaceOf(entry, connection ?? { ...addressOf(id, served), problem }));
    }

    const waiting = new Set(
      entries.filter(({ id, connection }) => connection && !workspaces.has(id)).map(({ key }) => key),
    );
    for (const [key, { lifetime }] of this.#newcomers)
      if (!waiting.has(key) && this.#newcomers.delete(key)) lifetime.end();
    const unread = states.filter(({ entries }) => !entries);
    const upstream = asInventoryUpstream((workspaces.get(this.homeId) as Workspace).upstream);
    const unsynced = unread.length > 0 ? [{ upstream, pending: unread.some(({ failure }) => !failure) }] : [];
    this.#fleet.set({ workspaces, leftOut, unsynced, labels: new Map(entries.map(({ id, labels }) => [id, labels])) });
    for (const [id, workspace] of previous) {
      if (workspaces.get(id) === workspace) continue;
      workspace.upstream.server.close();
      this.#removed.set(identityOf(id, workspace.upstream.server.connection), workspace);
    }
  }

  /** Why a new entry cannot join yet. As a member that is down, one with a wrong address would fail every list. */
  #tryOut({ id, key }: Enrolled, connection: Connection): string | undefined {
    const known = this.#newcomers.get(key);
    if (known && isDeepStrictEqual(known.connection, connection)) return known.problem.value;
    known?.lifetime.end();
    const lifetime = new Lifetime(this.#open.signal);
    const problem = awaitFirstAnswer({ ...this.#upstreamOf(id, connection), health: undefined }, lifetime.signal);
    lifetime.defer(problem.subscribe(() => this.#update()));
    this.#newcomers.set(key, { connection, problem, lifetime });
    return problem.value;
  }

  #workspaceOf({ id, key }: Enrolled, connection: Connection): Workspace {
    const identity = identityOf(id, connection);
    const current = this.#fleet.value.workspaces.get(id);
    let workspace =
      current && identityOf(id, current.upstream.server.connection) === identity
        ? current
        : this.#removed.get(identity);
    if (!workspace) {
      const upstream = this.#upstreamOf(id, connection);
      workspace = { id, path: id, upstream, discoveryCache: new DiscoveryCache(upstream) };
    }
    this.#removed.delete(identity);
    workspace.context = key;
    workspace.upstream.server.rotate(connection);
    return workspace;
  }

  #upstreamOf(id: WorkspaceId, connection: Connection): Upstream {
    const { clock, health } = this.#options;
    const { basePath } = connection;
    const server = new Server(connection, this.#options);
    return { name: `workspace ${id}`, server, basePath, healthPath: basePath, isPlainCluster: true, clock, health };
  }
}

const identityOf = (id: WorkspaceId, { origin, basePath, ca }: Connection): string =>
  JSON.stringify([id, origin, basePath, ca?.trim()]);

/** A broken entry keeps the address that it had, and with it its place in cursors. Nothing is sent there. */
function addressOf(id: WorkspaceId, served: Workspace | undefined): Connection {
  const { origin = `https://${id}.invalid`, basePath = '', ca } = served?.upstream.server.connection ?? {};
  return { origin, basePath, ca };
}
