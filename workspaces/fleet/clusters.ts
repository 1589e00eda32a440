import { SettingsError } from '../../config/settings-error.ts';
import type { Clock } from '../../lib/async/clock.ts';
import { type Live, LiveValue } from '../../lib/async/live.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import type { Connection } from '../../upstream/connection.ts';
import { DiscoveryCache } from '../../upstream/discovery-cache.ts';
import type { Health } from '../../upstream/health.ts';
import { Server, type ServerOptions } from '../../upstream/server.ts';
import type { Workspace } from '../membership.ts';
import type { Inventory, InventoryEntries } from './inventory/inventory.ts';

export interface ClusterOptions extends ServerOptions {
  /** The context that is home. */
  context: string;
  /** Ids that the config gives, by context name. */
  renames: Readonly<Record<string, { id?: string }>>;
  clock: Clock;
  health?: Health;
}

export const idOfContext = (name: string): string =>
  name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-|-$/g, '');

/** An inventory's clusters, as workspaces. */
export class Clusters {
  readonly homeId: WorkspaceId;
  readonly #inventory: Inventory;
  readonly #options: ClusterOptions;
  readonly #current = new LiveValue<ReadonlyMap<WorkspaceId, Workspace>>(new Map());
  /** Includes removed workspaces, so that open watches recognize one that comes back. */
  readonly #known = new Map<string, Workspace>();

  constructor(inventory: Inventory, options: ClusterOptions) {
    this.#inventory = inventory;
    this.#options = options;
    this.homeId = this.#idOf(options.context);
    this.#apply(inventory.initial);
  }

  get workspaces(): Live<ReadonlyMap<WorkspaceId, Workspace>> {
    return this.#current;
  }

  get home(): Workspace {
    return this.#current.value.get(this.homeId) as Workspace;
  }

  /** Keeps the workspaces in step with the inventory. Resolves after `signal` aborts. */
  follow(signal: AbortSignal): Promise<void> {
    return this.#inventory.follow((entries) => this.#apply(entries), signal);
  }

  close(): void {
    for (const { upstream } of this.#known.values()) upstream.server.close();
  }

  /** Takes a new state of the inventory whole, or throws and changes nothing. */
  #apply(contexts: InventoryEntries): void {
    if (!contexts.has(this.#options.context))
      throw new SettingsError(`The kubeconfig no longer has the home context "${this.#options.context}".`);
    const byId = new Map<WorkspaceId, { name: string; connection: Connection }>();
    for (const [name, connection] of contexts) {
      const id = this.#idOf(name);
      const other = byId.get(id)?.name;
      if (other !== undefined) {
        throw new SettingsError(
          `Contexts "${other}" and "${name}" both become the workspace id "${id}". Give one another id under "workspaces" in the config file.`,
        );
      }
      byId.set(id, { name, connection });
    }

    const previous = this.#current.value;
    const workspaces = new Map(
      [...byId].map(([id, { name, connection }]) => [id, this.#workspaceOf(id, name, connection)]),
    );
    this.#current.set(workspaces);
    for (const [id, workspace] of previous) if (workspaces.get(id) !== workspace) workspace.upstream.server.close();
  }

  #idOf(context: string): WorkspaceId {
    const id = this.#options.renames[context]?.id ?? idOfContext(context);
    if (id) return id;
    throw new SettingsError(
      `Context "${context}" has no letter or digit to make a workspace id of. Give it one under "workspaces" in the config file.`,
    );
  }

  #workspaceOf(id: WorkspaceId, context: string, connection: Connection): Workspace {
    const { origin, basePath, ca } = connection;
    const identity = JSON.stringify([id, origin, basePath, ca?.trim()]);
    let workspace = this.#known.get(identity);
    if (!workspace) {
      const { clock, health } = this.#options;
      const upstream = {
        name: `workspace ${id}`,
        server: new Server(connection, this.#options),
        basePath,
        healthPath: basePath,
        clock,
        health,
      };
      workspace = { id, path: id, upstream, discoveryCache: new DiscoveryCache(upstream) };
      this.#known.set(identity, workspace);
    }
    workspace.context = context;
    workspace.upstream.server.rotate(connection);
    return workspace;
  }
}
