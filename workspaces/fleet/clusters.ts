import type { Clock } from '../../lib/async/clock.ts';
import { Cell, type Live } from '../../lib/async/live.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { SettingsError } from '../../config/settings-error.ts';
import { Catalogue } from '../../upstream/discovery-cache.ts';
import type { Connection } from '../../upstream/connection.ts';
import type { Kubeconfig } from '../../upstream/kubeconfig.ts';
import { Server, type Tap } from '../../upstream/server.ts';
import type { Place } from '../membership.ts';

export interface ClusterOptions {
  /** The context that is home. */
  context: string;
  /** Ids that the config gives, by context name. */
  renames: Readonly<Record<string, { id?: string }>>;
  timeoutMs: number;
  clock: Clock;
  tap?: Tap;
}

export const idOfContext = (name: string): string =>
  name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-|-$/g, '');

/** The contexts of a kubeconfig, as workspaces. */
export class Clusters {
  readonly homeId: WorkspaceId;
  readonly #options: ClusterOptions;
  readonly #current = new Cell<ReadonlyMap<WorkspaceId, Place>>(new Map());
  /** Also those that were removed, so that one which comes back is the same to the watches that knew it. */
  readonly #known = new Map<string, Place>();

  constructor(kubeconfig: Kubeconfig, options: ClusterOptions) {
    this.#options = options;
    this.homeId = this.#idOf(options.context);
    this.apply(kubeconfig);
  }

  get places(): Live<ReadonlyMap<WorkspaceId, Place>> {
    return this.#current;
  }

  get home(): Place {
    return this.#current.value.get(this.homeId) as Place;
  }

  /** Takes a new state of the kubeconfig whole, or throws and changes nothing. */
  apply({ contexts }: Kubeconfig): void {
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
    const places = new Map([...byId].map(([id, { name, connection }]) => [id, this.#placeOf(id, name, connection)]));
    this.#current.set(places);
    for (const [id, place] of previous) if (places.get(id) !== place) place.upstream.server.close();
  }

  close(): void {
    for (const { upstream } of this.#known.values()) upstream.server.close();
  }

  #idOf(context: string): WorkspaceId {
    const id = this.#options.renames[context]?.id ?? idOfContext(context);
    if (id) return id;
    throw new SettingsError(
      `Context "${context}" has no letter or digit to make a workspace id of. Give it one under "workspaces" in the config file.`,
    );
  }

  #placeOf(id: WorkspaceId, context: string, connection: Connection): Place {
    const { origin, basePath, ca } = connection;
    const identity = JSON.stringify([id, origin, basePath, ca?.trim()]);
    let place = this.#known.get(identity);
    if (!place) {
      const { timeoutMs, clock, tap } = this.#options;
      const upstream = {
        name: `workspace ${id}`,
        server: new Server(connection, { timeoutMs, tap }),
        basePath,
        healthPath: basePath,
        clock,
      };
      place = { id, path: id, upstream, catalogue: new Catalogue(upstream) };
      this.#known.set(identity, place);
    }
    place.context = context;
    place.upstream.server.rotate(connection);
    return place;
  }
}
