/** The state that all checks of one doctor run share: settings, the report, and a client for each workspace. */
import pLimit, { type LimitFunction } from 'p-limit';
import type { Settings } from '../../config/schema.ts';
import type { User } from '../../lib/kube/user.ts';
import type { Server } from '../../upstream/server.ts';
import { type Upstream, upstreamKey } from '../../upstream/upstream.ts';
import { compileRules, type FlatRules } from '../../views/flat/rules.ts';
import type { Workspace } from '../../workspaces/membership.ts';
import type { ViewName } from '../../workspaces/virtual/address.ts';
import type { AnyBackend, Endpoint } from '../../workspaces/virtual/definitions.ts';
import { DoctorClient } from './client.ts';
import { type Report, ReportBuilder } from './report.ts';

export interface DoctorTarget {
  type: Report['backend'];
  backend: AnyBackend;
  settings: Settings;
  /** On kcp: the tenant's user, whose right to bind is checked. */
  user?: User;
}

export interface Timeouts {
  /** The limit for each request. One that may call a webhook also gets the API server's longest webhook timeout. */
  timeoutMs: number;
  /** How long a workspace may wait for an initializer or a terminator. */
  stuckAfterMs: number;
}

/** The limit per server keeps an unresponsive one from using up the total until its first request times out. */
const maxConcurrentRequests = { perServer: 8, total: 128 };

/** What findings call a workspace. */
export const displayName = ({ id, path }: Pick<Workspace, 'id' | 'path'>): string => path ?? id;

/** Whether a view includes a workspace. Only a member view excludes any. */
export const isInView = (view: ViewName | undefined, { id, path }: Workspace): boolean =>
  view?.type !== 'member' || view.workspace === id || view.workspace === path;

/** Owns the connections that the checks use, until `close`. */
export class DoctorRun {
  readonly reportBuilder = new ReportBuilder();
  readonly backend: AnyBackend;
  readonly settings: Settings;
  readonly user: User | undefined;
  readonly flatRules: FlatRules;
  readonly onFleet: boolean;
  readonly timeouts: Timeouts;
  readonly #clients = new Map<string, DoctorClient>();
  readonly #limits = new Map<Server, LimitFunction>();
  readonly #overall = pLimit(maxConcurrentRequests.total);

  constructor({ type, backend, settings, user }: DoctorTarget, timeouts: Timeouts) {
    this.backend = backend;
    this.settings = settings;
    this.user = user;
    this.flatRules = compileRules(settings.flat);
    this.onFleet = type === 'fleet';
    this.timeouts = timeouts;
  }

  /** On kcp: the id or path of the kubeconfig's workspace. */
  get currentWorkspace(): string {
    return this.backend.current.basePath.split('/').at(-1) ?? '';
  }

  /** Whether members' CRDs and webhook configurations can be read. kcp's export endpoints serve only the grant. */
  canReadMemberConfig({ type }: Endpoint): boolean {
    return this.onFleet || type === 'root' || type === 'initializing';
  }

  clientFor(workspace: Workspace): DoctorClient {
    return this.clientForServer(workspace.upstream, displayName(workspace));
  }

  /** A client for any upstream, such as a shard. Its findings are reported under `workspace`. */
  clientForServer(upstream: Upstream, workspace: string): DoctorClient {
    const key = `${workspace} ${upstream.healthPath} ${upstreamKey(upstream)}`;
    const serverLimit = this.#limits.get(upstream.server) ?? pLimit(maxConcurrentRequests.perServer);
    this.#limits.set(upstream.server, serverLimit);
    const limit = <T>(request: () => Promise<T>): Promise<T> => serverLimit(() => this.#overall(request));
    const client =
      this.#clients.get(key) ??
      new DoctorClient(upstream, {
        workspace,
        reportBuilder: this.reportBuilder,
        timeoutMs: this.timeouts.timeoutMs,
        limit,
      });
    this.#clients.set(key, client);
    return client;
  }

  /** A client for a kcp workspace that may not exist. It checks the readiness of the front-proxy instead. */
  clientForName(name: string): DoctorClient {
    const { current } = this.backend;
    const healthPath = current.basePath.replace(/\/clusters\/[^/]*$/, '');
    return this.clientForServer(
      { ...current, name: `workspace ${name}`, basePath: `${healthPath}/clusters/${name}`, healthPath },
      name,
    );
  }

  close(): void {
    for (const server of this.#limits.keys()) server.close();
  }
}
