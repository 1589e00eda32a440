/** Leader election on a Lease, with the timings of Kubernetes' own controllers. */
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { type Clock, Lifetime, sleep } from '../lib/async/clock.ts';
import { backoff } from '../lib/async/retry.ts';
import type { KubeObject } from '../lib/kube/kcp-shapes.ts';
import { pathOf } from '../lib/kube/resource.ts';
import { hasCode, messageOf } from '../lib/kube/status.ts';
import type { Log } from '../lib/log.ts';
import { findJson, writeJson } from '../upstream/calls.ts';
import type { Upstream } from '../upstream/upstream.ts';

export const leases = { group: 'coordination.k8s.io', version: 'v1', resource: 'leases' };

const durationSeconds = 15;
/** Shorter than the duration, so a holder that is cut off has stopped before another starts. */
const renewDeadlineMs = 10_000;
const renewEveryMs = 2000;
const acquireEveryMs = 1000;
const attemptTimeoutMs = 5000;
const releaseTimeoutMs = 2000;

export interface Lease extends KubeObject {
  spec?: { holderIdentity?: string; leaseDurationSeconds?: number; leaseTransitions?: number; renewTime?: string };
}

export interface ElectionOptions {
  lease: { namespace: string; name: string };
  /** What the log calls the work that needs the Lease. */
  holder: string;
  /** Called for each request, since home's server can change. */
  home: () => Upstream;
  clock: Clock;
  log: Log;
  signal: AbortSignal;
}

/**
 * Calls `lead` each time that this process gains the Lease, with a signal that aborts when it may have lost it.
 * Resolves once `signal` has aborted and the Lease is given back. Never rejects.
 */
export async function whileLeading(options: ElectionOptions, lead: (term: AbortSignal) => void): Promise<void> {
  const { holder, clock, log, signal } = options;
  const candidate = new Candidate(options);
  let term: Lifetime | undefined;
  let cancelDeadline = (): void => {};
  let failures = 0;

  function extendTerm(renewedAt: number): void {
    if (!term || term.signal.aborted) {
      log.info({ identity: candidate.identity }, `${holder} holds its Lease`);
      term = new Lifetime(signal).defer(() => cancelDeadline());
      term.defer(() => signal.aborted || log.warn({}, `${holder} could not renew its Lease, and has stopped`));
      lead(term.signal);
    }
    cancelDeadline();
    cancelDeadline = clock.after(renewedAt + renewDeadlineMs - clock.now(), () => term?.end());
  }

  /** Returns the pause before the next step. */
  async function step(): Promise<number> {
    const began = clock.now();
    try {
      const held = await new Lifetime(signal)
        .endAfter(clock, attemptTimeoutMs)
        .run((timeout) => candidate.hold(timeout));
      failures = 0;
      if (held && !signal.aborted) extendTerm(began);
      else term?.end();
      return held ? renewEveryMs : acquireEveryMs;
    } catch (error) {
      const isFirstFailure = failures === 0 && !signal.aborted && !hasCode(error, 409);
      if (isFirstFailure) log.warn({ reason: messageOf(error) }, `${holder} cannot reach its Lease, and will retry`);
      return backoff(failures++);
    }
  }

  while (!signal.aborted) await sleep(clock, await step(), signal);
  await new Lifetime()
    .endAfter(clock, releaseTimeoutMs)
    .run((timeout) => candidate.release(timeout))
    .catch((error: unknown) => log.warn({ reason: messageOf(error) }, `${holder} left its Lease to expire`));
}

/** This process's requests to acquire, renew and release the Lease. */
class Candidate {
  readonly identity = `${hostname()}_${randomUUID()}`;
  readonly #options: ElectionOptions;
  readonly #path: string;
  #seen: { version?: string; at: number } | undefined;
  #mayHold = false;

  constructor(options: ElectionOptions) {
    this.#options = options;
    this.#path = pathOf({ ...leases, ...options.lease });
  }

  /** Takes or renews the Lease, unless another holds it. */
  async hold(signal: AbortSignal): Promise<boolean> {
    const home = this.#options.home();
    const lease = await findJson<Lease>(home, this.#path, signal);
    const ours = lease?.spec?.holderIdentity === this.identity;
    this.#mayHold = !lease || ours || this.#isFree(lease);
    if (!this.#mayHold) return false;

    const now = new Date(this.#options.clock.now()).toISOString().replace('Z', '000Z');
    const leaseTransitions = (lease?.spec?.leaseTransitions ?? -1) + 1;
    const holder = ours ? lease.spec : { holderIdentity: this.identity, acquireTime: now, leaseTransitions };
    const spec = { ...holder, leaseDurationSeconds: durationSeconds, renewTime: now };
    const { namespace, name } = this.#options.lease;
    if (lease) await writeJson(home, { method: 'PUT', path: this.#path, body: { ...lease, spec } }, signal);
    else
      await writeJson(
        home,
        { method: 'POST', path: pathOf({ ...leases, namespace }), body: { metadata: { name }, spec } },
        signal,
      );
    return true;
  }

  async release(signal: AbortSignal): Promise<void> {
    if (!this.#mayHold) return;
    const home = this.#options.home();
    const lease = await findJson<Lease>(home, this.#path, signal);
    if (lease?.spec?.holderIdentity !== this.identity) return;
    const body = { ...lease, spec: { ...lease.spec, holderIdentity: undefined } };
    // A conflict is our own last renewal, which landed after it was given up on.
    await writeJson(home, { method: 'PUT', path: this.#path, body }, signal).catch((error: unknown) =>
      hasCode(error, 409) ? this.release(signal) : Promise.reject(error),
    );
  }

  /** Expiry is timed here, from the last change seen, so the holder's clock need not agree with ours. */
  #isFree({ metadata: { resourceVersion: version }, spec }: Lease): boolean {
    const now = this.#options.clock.now();
    if (!this.#seen || this.#seen.version !== version) this.#seen = { version, at: now };
    return !spec?.holderIdentity || now - this.#seen.at >= (spec.leaseDurationSeconds ?? durationSeconds) * 1000;
  }
}
