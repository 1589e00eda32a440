/**
 * The health of upstreams, on two levels. A server is up or down for all that it holds (`server-health.ts`). A *fault*
 * is a bad answer about one thing in one upstream, and says nothing about the server's other workspaces.
 */
import { Lifetime } from '../lib/async/clock.ts';
import { LiveValue } from '../lib/async/live.ts';
import { JsonError } from '../lib/codec/json-index.ts';
import { unavailable } from '../lib/kube/errors.ts';
import { StatusError } from '../lib/kube/status.ts';
import type { Log } from '../lib/log.ts';
import type { Server } from './server.ts';
import { ServerHealth, type ServerState } from './server-health.ts';
import type { Upstream } from './upstream.ts';

export const failureReasons = ['Unavailable', 'InvalidAnswer', 'AnswerTooLarge', 'AnswerTooSlow'] as const;
export type FailureReason = (typeof failureReasons)[number];
export type FaultReason = Exclude<FailureReason, 'Unavailable'>;

/** A `Ready` condition, without its type. */
export interface Readiness {
  status: 'True' | 'False' | 'Unknown';
  reason: FailureReason | 'Ready' | 'NotProbedYet';
  message?: string;
  lastTransitionTime?: string;
}

export const unknownReadiness: Readiness = { status: 'Unknown', reason: 'NotProbedYet' };

/**
 * Reports a bad answer, and returns the 503 to throw. `what` names the thing that was read, such as `a list of pods`.
 * It is logged, and other callers see `why`, so they must hold no object's name or content.
 */
export function reportFault(upstream: Upstream, what: string, reason: FaultReason, why: string): StatusError {
  upstream.health?.addFault(upstream, what, reason, why);
  return unavailable(upstream.name, why);
}

/** Reports a reader's error if it, or its cause, is about what the answer holds, and not about the connection. */
export function reportIfFault(upstream: Upstream, what: string, error: unknown): void {
  const cause = error instanceof StatusError ? error.cause : error;
  if (cause instanceof RangeError) reportFault(upstream, what, 'AnswerTooLarge', cause.message);
  // The parser's own message may quote the answer.
  else if (cause instanceof JsonError || cause instanceof SyntaxError)
    reportFault(upstream, what, 'InvalidAnswer', 'the answer is not sound JSON of the expected shape');
}

/** Reports that `what` was read well, which ends its fault. */
export function reportAnswer(upstream: Upstream, what: string): void {
  upstream.health?.endFault(upstream, what);
}

/** The 503 to throw without asking: the server is silent, or `what` was too slow a moment ago. */
export function whyDown(upstream: Upstream, what?: string): StatusError | undefined {
  const why = upstream.health?.whyDown(upstream, what);
  return why === undefined ? undefined : unavailable(upstream.name, why);
}

interface Fault {
  reason: FaultReason;
  why: string;
  /** When it was first and last seen. */
  since: number;
  at: number;
  isAnswered: boolean;
  cancelEnd: () => void;
}

/** What is known about one server. */
interface Entry {
  byHealthPath: Map<string, ServerHealth>;
  /** By the upstream's base path, and then by what was read. */
  faults: Map<string, Map<string, Fault>>;
}

/** A fault lasts at least the first, so that one that comes and goes is logged once, and at most the second. */
const faultMs = { min: 5000, max: 300_000 };
/** What was too slow is not tried again for this long. */
const slowPauseMs = 30_000;
/** Each workspace behind kcp's front-proxy has its own `/readyz`. Past this many, those not in use are forgotten. */
const maxIdlePaths = 1000;
const maxFaultsPerUpstream = 100;

export interface HealthOptions {
  log: Log;
  /** Set while recording or replaying, where the requests that are sent must not depend on timing. */
  isRecorded?: boolean;
  /** Stops all probes. */
  signal: AbortSignal;
}

/** One gateway's knowledge of its upstreams' health. */
export class Health {
  readonly isRecorded: boolean;
  /** Changes whenever a readiness may have. */
  readonly changes = new LiveValue(undefined);
  /** How many times a server or an upstream has gone from healthy to failing. */
  readonly failures = new Map<FailureReason, number>(failureReasons.map((reason) => [reason, 0]));
  readonly #log: Log;
  readonly #signal: AbortSignal;
  readonly #entries = new Map<Server, Entry>();
  readonly #lastReadiness = new WeakMap<Upstream, Readiness>();
  readonly #downSince = new WeakMap<ServerHealth, number>();

  constructor({ log, isRecorded = false, signal }: HealthOptions) {
    this.isRecorded = isRecorded;
    this.#log = log;
    this.#signal = signal;
    new Lifetime(signal).defer(() => {
      for (const { byHealthPath, faults } of this.#entries.values()) {
        for (const server of byHealthPath.values()) server.stop();
        for (const each of faults.values()) for (const { cancelEnd } of each.values()) cancelEnd();
      }
    });
  }

  ofServer(upstream: Upstream): ServerHealth {
    const { byHealthPath } = this.#entryOf(upstream);
    return byHealthPath.get(upstream.healthPath) ?? this.#addServer(upstream, byHealthPath);
  }

  /** It is current only while the server is followed. The same object is returned until it changes. */
  readinessOf(upstream: Upstream): Readiness {
    const found = this.#describe(upstream);
    if (found.status === 'Unknown') return found;
    const last = this.#lastReadiness.get(upstream);
    if (last?.reason === found.reason) return last;
    const now = new Date(upstream.clock.now()).toISOString().replace(/\.\d+/, '');
    const readiness = { ...found, lastTransitionTime: last?.status === found.status ? last.lastTransitionTime : now };
    this.#lastReadiness.set(upstream, readiness);
    return readiness;
  }

  /** When the failure that `readinessOf` reports was first seen, whether or not anyone asked then. */
  failingSince(upstream: Upstream): number | undefined {
    const server = this.ofServer(upstream);
    const [fault] = this.#faultsOf(upstream)?.values() ?? [];
    return server.isUp === false ? this.#downSince.get(server) : fault?.since;
  }

  whyDown(upstream: Upstream, what = ''): string | undefined {
    const { state } = this.ofServer(upstream);
    if (state.phase === 'silent') return state.why;
    const fault = this.#faultsOf(upstream)?.get(what);
    const isPaused = fault?.reason === 'AnswerTooSlow' && upstream.clock.now() - fault.at < slowPauseMs;
    return isPaused && !fault.isAnswered ? fault.why : undefined;
  }

  addFault(upstream: Upstream, what: string, reason: FaultReason, why: string): void {
    const faults = this.#faultsOf(upstream) ?? new Map<string, Fault>();
    const known = faults.get(what);
    if (this.#signal.aborted || (!known && faults.size >= maxFaultsPerUpstream)) return;
    if (faults.size === 0) this.#logFailure({ upstream: upstream.name }, reason, `${what}: ${why}`);
    known?.cancelEnd();
    const cancelEnd = upstream.clock.after(faultMs.max, () => this.#forget(upstream, what));
    const at = upstream.clock.now();
    faults.set(what, { reason, why, since: known?.since ?? at, at, isAnswered: false, cancelEnd });
    this.#entryOf(upstream).faults.set(upstream.basePath, faults);
    if (known?.reason !== reason) this.changes.set(undefined);
  }

  endFault(upstream: Upstream, what: string): void {
    const fault = this.#faultsOf(upstream)?.get(what);
    if (!fault || fault.isAnswered || this.#signal.aborted) return;
    fault.isAnswered = true;
    fault.cancelEnd();
    const { clock } = upstream;
    fault.cancelEnd = clock.after(Math.max(fault.at + faultMs.min - clock.now(), 0), () =>
      this.#forget(upstream, what),
    );
  }

  #forget(upstream: Upstream, what: string): void {
    const faults = this.#faultsOf(upstream);
    faults?.delete(what);
    if (faults?.size === 0) {
      this.#entryOf(upstream).faults.delete(upstream.basePath);
      this.#log.info({ upstream: upstream.name }, 'an upstream is back');
    }
    this.changes.set(undefined);
  }

  #describe(upstream: Upstream): Readiness {
    const { state } = this.ofServer(upstream);
    // Members on one kcp shard share the state, so its message must name none of them.
    if ('why' in state)
      return { status: 'False', reason: 'Unavailable', message: unavailable('The server', state.why).message };
    // What was read is left to the log: it may be another controller's kind.
    const [fault] = this.#faultsOf(upstream)?.values() ?? [];
    if (fault) return { status: 'False', reason: fault.reason, message: `An answer could not be read: ${fault.why}.` };
    return state.phase === 'up' ? { status: 'True', reason: 'Ready' } : unknownReadiness;
  }

  #addServer(upstream: Upstream, known: Map<string, ServerHealth>): ServerHealth {
    if (known.size >= maxIdlePaths) for (const [path, { isIdle }] of known) if (isIdle) known.delete(path);
    const { name, server, basePath, healthPath } = upstream;
    const url = server.connection.origin + healthPath;
    const fields = { upstream: basePath === healthPath ? name : `the server at ${url}` };
    const health: ServerHealth = new ServerHealth(upstream, this.#signal, (before: ServerState) => {
      const { state } = health;
      if ('why' in state && !('why' in before)) {
        this.#downSince.set(health, upstream.clock.now());
        this.#logFailure(fields, 'Unavailable', state.why);
      }
      if ('why' in before && state.phase === 'up') this.#log.info(fields, 'an upstream is back');
      this.changes.set(undefined);
    });
    known.set(healthPath, health);
    return health;
  }

  #logFailure(fields: { upstream: string }, reason: FailureReason, why: string): void {
    this.failures.set(reason, (this.failures.get(reason) ?? 0) + 1);
    this.#log.warn({ ...fields, reason, why }, 'an upstream is failing');
  }

  #faultsOf({ server, basePath }: Upstream): Map<string, Fault> | undefined {
    return this.#entries.get(server)?.faults.get(basePath);
  }

  #entryOf({ server }: Upstream): Entry {
    const known = this.#entries.get(server);
    if (known) return known;
    // The servers of members that have left. Their ticks end by themselves.
    for (const [other, { faults }] of this.#entries)
      if (other.isClosed && faults.size === 0) this.#entries.delete(other);
    const entry: Entry = { byHealthPath: new Map(), faults: new Map() };
    this.#entries.set(server, entry);
    return entry;
  }
}
