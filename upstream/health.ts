import { Lifetime, sleep } from '../lib/async/clock.ts';
import { type Live, LiveValue } from '../lib/async/live.ts';
import { messageOf } from '../lib/kube/status.ts';
import type { Server } from './server.ts';
import { assertReady, type Upstream } from './upstream.ts';

/** A `Ready` condition, without its type. */
export interface Readiness {
  status: 'True' | 'False' | 'Unknown';
  reason: string;
  message?: string;
  lastTransitionTime?: string;
}

interface Probe {
  readiness: LiveValue<Readiness>;
  /** The last result. It is kept while nobody probes, so that `lastTransitionTime` survives. */
  last?: Readiness;
  users: number;
  running?: Lifetime;
}

const intervalMs = 2000;
export const unknownReadiness: Readiness = { status: 'Unknown', reason: 'NotProbedYet' };

/** Probes the `/readyz` of servers. Each is probed only while it has followers, who share one probe. */
export class Health {
  readonly #probes = new WeakMap<Server, Map<string, Probe>>();

  /** Follows the upstream's server until `signal` aborts. */
  follow(upstream: Upstream, signal: AbortSignal): Live<Readiness> {
    const probe = this.#probeOf(upstream);
    if (probe.users++ === 0) {
      probe.running = new Lifetime();
      void keepProbing(upstream, probe, probe.running.signal);
    }
    new Lifetime(signal).defer(() => {
      if (--probe.users > 0) return;
      probe.running?.end();
      probe.readiness.set(unknownReadiness);
    });
    return probe.readiness;
  }

  #probeOf({ server, healthPath }: Upstream): Probe {
    const probes = this.#probes.get(server) ?? new Map<string, Probe>();
    const probe = probes.get(healthPath) ?? { readiness: new LiveValue(unknownReadiness), users: 0 };
    this.#probes.set(server, probes.set(healthPath, probe));
    return probe;
  }
}

async function keepProbing(upstream: Upstream, probe: Probe, signal: AbortSignal): Promise<void> {
  const { clock } = upstream;
  for (; !signal.aborted; await sleep(clock, intervalMs, signal)) {
    // Members on one kcp shard share the probe, so its message must name none of them.
    const found = await assertReady({ ...upstream, name: 'The server' }, signal).then(
      (): Readiness => ({ status: 'True', reason: 'Ready' }),
      (error: unknown): Readiness => ({ status: 'False', reason: 'Unavailable', message: messageOf(error) }),
    );
    if (signal.aborted) return;
    if (probe.last?.status !== found.status) {
      probe.last = { ...found, lastTransitionTime: new Date(clock.now()).toISOString().replace(/\.\d+/, '') };
    }
    if (probe.readiness.value !== probe.last) probe.readiness.set(probe.last);
  }
}
