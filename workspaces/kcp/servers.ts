import { SettingsError } from '../../config/settings-error.ts';
import type { Clock } from '../../lib/async/clock.ts';
import type { Connection } from '../../upstream/connection.ts';
import type { Health } from '../../upstream/health.ts';
import { type Kubeconfig, usableContext } from '../../upstream/kubeconfig.ts';
import { Server, type ServerOptions } from '../../upstream/server.ts';

export interface KcpServerOptions extends ServerOptions {
  context: string;
  /** The context whose CA and credentials reach the shards, if the front-proxy's do not. */
  shardContext?: string;
  clock: Clock;
  health?: Health;
}

/** Splits `<prefix>/clusters/<workspace>`, the path of a kcp context's server. */
export function splitWorkspaceUrl({ basePath }: Connection): { prefix: string; workspace: string } | undefined {
  const [, prefix, workspace] = /^(.*)\/clusters\/([^/]+)$/.exec(basePath) ?? [];
  return prefix === undefined || workspace === undefined
    ? undefined
    : { prefix, workspace: workspace.replaceAll(/%3a/gi, ':') };
}

/** The servers of one kcp: the one in the kubeconfig, and the shards that its objects name. */
export class KcpServers {
  readonly front: Server;
  readonly prefix: string;
  /** The kubeconfig's workspace, as it is written there. */
  readonly workspace: string;
  readonly clock: Clock;
  readonly health: Health | undefined;
  readonly #options: KcpServerOptions;
  readonly #shards = new Map<string, Server>();
  #kubeconfig: Kubeconfig;

  constructor(kubeconfig: Kubeconfig, options: KcpServerOptions) {
    this.#options = options;
    this.#kubeconfig = kubeconfig;
    this.clock = options.clock;
    this.health = options.health;
    const connection = contextOf(kubeconfig, options.context);
    ({ prefix: this.prefix, workspace: this.workspace } = splitWorkspaceUrl(connection) ?? {
      prefix: connection.basePath,
      workspace: 'root',
    });
    this.front = new Server(connection, options);
    this.apply(kubeconfig);
  }

  /** Takes rotated credentials, or throws and changes nothing. */
  apply(kubeconfig: Kubeconfig): void {
    const connection = contextOf(kubeconfig, this.#options.context);
    contextOf(kubeconfig, this.#options.shardContext ?? this.#options.context);
    const { origin, basePath } = this.front.connection;
    if (connection.origin !== origin || connection.basePath !== basePath) {
      throw new SettingsError(
        `Context "${this.#options.context}" now names another kcp or workspace. Restart the gateway to move there.`,
      );
    }
    this.#kubeconfig = kubeconfig;
    this.front.rotate(connection);
    for (const [shardOrigin, server] of this.#shards) server.rotate(this.#shardConnection(shardOrigin));
  }

  /**
   * The server at an origin from kcp's status, which a workspace's owner may be able to write. Credentials go there only
   * over TLS that proves it a part of this kcp; with no CA of kcp's own to go by, the kubeconfig must name the origin.
   */
  shard(origin: string): Server | undefined {
    if (origin === this.front.connection.origin && !this.#options.shardContext) return this.front;
    const connection = this.#shardConnection(origin);
    const named = [...this.#kubeconfig.contexts.values()].some((context) => context.origin === origin);
    if (!origin.startsWith('https:') || !(connection.ca || named)) return undefined;
    const server = this.#shards.get(origin) ?? new Server(connection, this.#options);
    this.#shards.set(origin, server);
    return server;
  }

  close(): void {
    for (const server of [this.front, ...this.#shards.values()]) server.close();
  }

  #shardConnection(origin: string): Connection {
    const given = contextOf(this.#kubeconfig, this.#options.shardContext ?? this.#options.context);
    return given.origin === origin ? given : { ...given, origin, insecure: false, serverName: undefined };
  }
}

function contextOf(kubeconfig: Kubeconfig, name: string): Connection {
  const connection = usableContext(kubeconfig, name);
  if (connection) return connection;
  throw new SettingsError(`The kubeconfig has no context "${name}". It has: ${kubeconfig.names.join(', ')}.`);
}
