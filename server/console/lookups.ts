import { LRUCache } from 'lru-cache';
import { type Caller, isOperator } from '../../auth/caller.ts';
import type { Settings } from '../../config/schema.ts';
import type { Clock } from '../../lib/async/clock.ts';
import { fanOut } from '../../lib/async/fan-out.ts';
import { StatusError } from '../../lib/kube/status.ts';
import type { Health } from '../../upstream/health.ts';
import { Registry } from '../../workspaces/registry.ts';
import type { AnyBackend } from '../../workspaces/virtual/definitions.ts';
import type { Finding } from './data/shapes.ts';
import { type FoundExport, type FoundExports, searchExports } from './export-search.ts';
import { lingerSeconds, Probes } from './probes.ts';
import { ownerKey } from './record/owner.ts';

/** Checks the virtual workspace at `path`, as `wildgate doctor` does. */
export type Doctor = (path: string, settings: Settings) => Promise<readonly Finding[]>;

export interface LookupOptions {
  /** The one that clients use. */
  registry: Registry;
  settings: Settings;
  health: Health;
  doctor: Doctor | undefined;
  clock: Clock;
  signal: AbortSignal;
}

const maxUnusedVirtualWorkspaces = 16;
const keptMs = { exports: 30_000, findings: 5000 };
const maxCallersWithExports = 100;
/** The key of all exports. No `ownerKey` equals it. */
const everybody = 'everybody';

/** What the console asks upstreams for. Each starts with a page's request, and none lasts long after the last one. */
export class Lookups {
  readonly probes: Probes;
  /** Follows virtual workspaces that no client uses, and lets them go far sooner than the clients' registry would. */
  readonly registry: Registry;
  readonly #options: LookupOptions;
  readonly #exports: LRUCache<string, FoundExports, Caller>;
  #diagnosis: { path: string; findings: Promise<readonly Finding[]>; endedAt?: number } | undefined;

  constructor(backend: AnyBackend, options: LookupOptions) {
    const { registry, settings, health, clock, signal } = options;
    this.#options = options;
    this.probes = new Probes(health, clock, signal);
    const briefly = { ...settings, maxVirtualWorkspaces: maxUnusedVirtualWorkspaces, idleSeconds: lingerSeconds };
    this.registry = health.isRecorded ? registry : new Registry(backend, { ...briefly, clock, signal });
    this.#exports = new LRUCache<string, FoundExports, Caller>({
      max: maxCallersWithExports,
      ttl: keptMs.exports,
      noDeleteOnStaleGet: true,
      ignoreFetchAbort: true,
      fetchMethod: (key, _stale, { context }) =>
        key === everybody ? searchExports(backend, clock, signal) : this.#exportsOpenTo(context),
    });
  }

  /**
   * The exports that an operator, or a caller whom only RBAC confines, may list. Undefined during a recording or a
   * replay, whose upstream traffic must be only what the clients cause.
   */
  async exportsFor(caller: Caller): Promise<FoundExports | undefined> {
    if (this.#options.health.isRecorded) return undefined;
    // An operator gets the last result while the next search runs. Anyone else's rights may have changed since.
    const allowStale = isOperator(caller);
    return this.#exports.fetch(allowStale ? everybody : ownerKey(caller), { context: caller, allowStale });
  }

  /** One check runs at a time, and its findings answer for a few seconds. */
  async diagnose(path: string): Promise<readonly Finding[]> {
    const { doctor, settings, health, clock } = this.#options;
    if (!doctor || health.isRecorded)
      throw new StatusError(501, 'The doctor cannot run inside a recording, a replay, or a gateway that is a library.');
    const last = this.#diagnosis;
    if (last?.path === path && clock.now() - (last.endedAt ?? clock.now()) < keptMs.findings) return last.findings;
    if (last && last.endedAt === undefined)
      throw new StatusError(429, 'The doctor is busy with another check. Try again in a moment.');
    const findings = doctor(path, settings).finally(() => (diagnosis.endedAt = clock.now()));
    const diagnosis: NonNullable<typeof last> = { path, findings };
    this.#diagnosis = diagnosis;
    return findings;
  }

  async #exportsOpenTo(caller: Caller): Promise<FoundExports> {
    const { registry, signal } = this.#options;
    const all = await this.#exports.forceFetch(everybody, { context: caller });
    const ifAllowed = async (found: FoundExport): Promise<FoundExport[]> => {
      const endpoint = { type: 'apiexport', workspace: found.home.id, name: found.name } as const;
      return (await registry.admission.mayList(endpoint, found.home, caller, signal)) ? [found] : [];
    };
    return { ...all, exports: (await fanOut(all.exports, ifAllowed, signal)).flat() };
  }
}
