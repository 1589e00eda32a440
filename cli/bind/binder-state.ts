/** Tells whether a fleet's binder is running, from its Lease. */
import { type Clock, Lifetime, sleep } from '../../lib/async/clock.ts';
import { pathOf } from '../../lib/kube/resource.ts';
import { findJson } from '../../upstream/calls.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import { binderLease } from '../../workspaces/fleet/binder/binder.ts';
import { type Lease, leases } from '../../workspaces/lease.ts';

/** `unknown`: no Lease can be read, as with a kubeconfig that has only the tenant's own cluster. */
export type BinderState = 'running' | 'stopped' | 'unknown';

/** A binder renews its Lease every 2 s. */
const renewalMs = 5000;
const pollMs = 250;
const leasePath = pathOf({ ...leases, ...binderLease });

/** Looks in each cluster that may be the gateway's home. Callers at the same time share one answer. */
export function binderStateReader(homes: readonly Upstream[], signal: AbortSignal): () => Promise<BinderState> {
  let reading: Promise<BinderState> | undefined;
  async function read(): Promise<BinderState> {
    const states = await Promise.all(homes.map((home) => stateIn(home, signal).catch(() => 'unknown' as const)));
    return states.includes('running') ? 'running' : states.includes('stopped') ? 'stopped' : 'unknown';
  }
  return () => (reading ??= read().finally(() => (reading = undefined)));
}

function stateIn(home: Upstream, signal: AbortSignal): Promise<BinderState> {
  const { clock } = home;
  const readLease = (): Promise<Lease | undefined> =>
    new Lifetime(signal).endAfter(clock, renewalMs).run((reading) => findJson<Lease>(home, leasePath, reading));
  return stateOfLease(readLease, clock, signal);
}

/** Takes a renewal period to answer `stopped`. */
export async function stateOfLease(
  readLease: () => Promise<Lease | undefined>,
  clock: Clock,
  signal: AbortSignal,
): Promise<BinderState> {
  const first = await readLease();
  if (!first) return 'unknown';
  if (first.spec?.holderIdentity && Math.abs(clock.now() - Date.parse(first.spec.renewTime ?? '')) < renewalMs)
    return 'running';
  // The holder's clock may differ from ours, and a Lease has no holder during a handover. Only waiting tells.
  for (let waitedMs = 0; waitedMs < renewalMs; waitedMs += pollMs) {
    await sleep(clock, pollMs, signal);
    const lease = await readLease();
    if (lease?.spec?.holderIdentity && lease.metadata.resourceVersion !== first.metadata.resourceVersion)
      return 'running';
  }
  return 'stopped';
}
