import pLimit, { type LimitFunction } from 'p-limit';
import type { Settings } from '../../config/schema.ts';
import { compileRules, type FlatRules } from '../../views/flat/rules.ts';
import type { Endpoint, ViewName } from '../../lib/kube/url.ts';
import type { Server } from '../../upstream/server.ts';
import { type Upstream, upstreamKey } from '../../upstream/upstream.ts';
import type { Backend, Workspace } from '../../workspaces/membership.ts';
import { Notebook, type Report } from './report.ts';
import { Visit } from './client.ts';

export interface Subject {
  type: Report['backend'];
  backend: Backend;
  settings: Settings;
}

export interface Patience {
  /** For each answer. A request that may call a webhook also gets the time that the server may wait for that. */
  timeoutMs: number;
  /** How long a workspace may wait for an initializer or a terminator. */
  stuckAfterMs: number;
}

/** A mute server holds only a few of the places in the queue, and only until its first request times out. */
const requestsAtOnce = { toOneServer: 8, inAll: 128 };

export const nameOf = ({ id, path }: Pick<Workspace, 'id' | 'path'>): string => path ?? id;

export const isShown = (view: ViewName | undefined, { id, path }: Workspace): boolean =>
  view?.type !== 'member' || view.workspace === id || view.workspace === path;

/** What the checks of one run share. */
export class Examination {
  readonly notebook = new Notebook();
  readonly backend: Backend;
  readonly settings: Settings;
  readonly flatRules: FlatRules;
  readonly onFleet: boolean;
  readonly patience: Patience;
  readonly #visits = new Map<string, Visit>();
  readonly #limits = new Map<Server, LimitFunction>();
  readonly #overall = pLimit(requestsAtOnce.inAll);

  constructor({ type, backend, settings }: Subject, patience: Patience) {
    this.backend = backend;
    this.settings = settings;
    this.flatRules = compileRules(settings.flat);
    this.onFleet = type === 'fleet';
    this.patience = patience;
  }

  /** Whether members' CRDs and webhook configurations can be asked for. kcp's export endpoints serve only the grant. */
  seesInside({ type }: Endpoint): boolean {
    return this.onFleet || type === 'root' || type === 'initializing';
  }

  visit(workspace: Workspace): Visit {
    return this.visitServer(workspace.upstream, nameOf(workspace));
  }

  /** For an upstream that is not known to be a workspace. Its findings are filed under `workspace`. */
  visitServer(upstream: Upstream, workspace: string): Visit {
    const key = `${workspace} ${upstream.healthPath} ${upstreamKey(upstream)}`;
    const own = this.#limits.get(upstream.server) ?? pLimit(requestsAtOnce.toOneServer);
    this.#limits.set(upstream.server, own);
    const limit = <T>(request: () => Promise<T>): Promise<T> => own(() => this.#overall(request));
    const visit =
      this.#visits.get(key) ??
      new Visit(upstream, { workspace, notebook: this.notebook, timeoutMs: this.patience.timeoutMs, limit });
    this.#visits.set(key, visit);
    return visit;
  }

  /** A kcp workspace that may not exist, so that only the front-proxy can be asked whether it is ready. */
  visitByName(name: string): Visit {
    const { current } = this.backend;
    const healthPath = current.basePath.replace(/\/clusters\/[^/]*$/, '');
    return this.visitServer(
      { ...current, name: `workspace ${name}`, basePath: `${healthPath}/clusters/${name}`, healthPath },
      name,
    );
  }

  close(): void {
    for (const server of this.#limits.keys()) server.close();
  }
}

/** The items that pass an asynchronous test, which is put to all at once. */
export async function those<T>(items: readonly T[], test: (item: T) => Promise<boolean | undefined>): Promise<T[]> {
  const verdicts = await Promise.all(items.map(test));
  return items.filter((_, index) => verdicts[index]);
}
