import pLimit, { type LimitFunction } from 'p-limit';
import type { Settings } from '../../config/schema.ts';
import { compileRules, type FlatRules } from '../../views/flat/rules.ts';
import type { Endpoint, ViewName } from '../../lib/kube/url.ts';
import type { Server } from '../../upstream/server.ts';
import { type Upstream, upstreamKey } from '../../upstream/upstream.ts';
import type { Backend, Workspace } from '../../workspaces/membership.ts';
import { ReportBuilder, type Report } from './report.ts';
import { DoctorClient } from './client.ts';

export interface DoctorTarget {
  type: Report['backend'];
  backend: Backend;
  settings: Settings;
}

export interface Timeouts {
  /** For each answer. A request that may call a webhook also gets the time that the server may wait for that. */
  timeoutMs: number;
  /** How long a workspace may wait for an initializer or a terminator. */
  stuckAfterMs: number;
}

/** A mute server holds only a few of the places in the queue, and only until its first request times out. */
const maxConcurrentRequests = { perServer: 8, total: 128 };

export const displayName = ({ id, path }: Pick<Workspace, 'id' | 'path'>): string => path ?? id;

export const isInView = (view: ViewName | undefined, { id, path }: Workspace): boolean =>
  view?.type !== 'member' || view.workspace === id || view.workspace === path;

/** What the checks of one run share. */
export class DoctorRun {
  readonly reportBuilder = new ReportBuilder();
  readonly backend: Backend;
  readonly settings: Settings;
  readonly flatRules: FlatRules;
  readonly onFleet: boolean;
  readonly timeouts: Timeouts;
  readonly #clients = new Map<string, DoctorClient>();
  readonly #limits = new Map<Server, LimitFunction>();
  readonly #overall = pLimit(maxConcurrentRequests.total);

  constructor({ type, backend, settings }: DoctorTarget, timeouts: Timeouts) {
    this.backend = backend;
    this.settings = settings;
    this.flatRules = compileRules(settings.flat);
    this.onFleet = type === 'fleet';
    this.timeouts = timeouts;
  }

  /** Whether members' CRDs and webhook configurations can be asked for. kcp's export endpoints serve only the grant. */
  canReadMemberConfig({ type }: Endpoint): boolean {
    return this.onFleet || type === 'root' || type === 'initializing';
  }

  clientFor(workspace: Workspace): DoctorClient {
    return this.clientForServer(workspace.upstream, displayName(workspace));
  }

  /** For an upstream that is not known to be a workspace. Its findings are filed under `workspace`. */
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

  /** A kcp workspace that may not exist, so that only the front-proxy can be asked whether it is ready. */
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

/** The items that pass an asynchronous test, which is put to all at once. */
export async function filterAsync<T>(
  items: readonly T[],
  test: (item: T) => Promise<boolean | undefined>,
): Promise<T[]> {
  const results = await Promise.all(items.map(test));
  return items.filter((_, index) => results[index]);
}
