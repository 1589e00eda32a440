import { AdminClient } from '../../cli/playground/admin-client.ts';
import type { NamedServerAccess } from '../../cli/playground/kubeconfig.ts';
import { Lifetime, systemClock } from '../../lib/async/clock.ts';
import { getJson, type Write, writeJson } from '../../upstream/calls.ts';
import { Server } from '../../upstream/server.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import type { Bench } from '../benchmark.ts';

/** Aborts when the benchmark ends, once all that is deferred after this call has been run. */
export function untilEnd(bench: Bench): AbortSignal {
  const lifetime = new Lifetime();
  bench.defer(() => lifetime.end());
  return lifetime.signal;
}

/** Asks a server just as the gateway does: uncompressed JSON over HTTP/1.1. Only `apply` and `until` retry. */
export class Direct extends AdminClient {
  readonly #upstream: Upstream;
  readonly #signal: AbortSignal;

  constructor(endpoint: NamedServerAccess, signal: AbortSignal) {
    super(endpoint, signal);
    const { name, url, ca, token } = endpoint;
    const { origin, pathname } = new URL(url);
    const basePath = pathname.replace(/\/$/, '');
    const server = new Server({ origin, basePath, ca, token }, { timeoutMs: 60_000 });
    signal.addEventListener('abort', () => server.close());
    this.#upstream = { name, server, basePath, healthPath: '', clock: systemClock };
    this.#signal = signal;
  }

  get<T>(path: string): Promise<T> {
    return getJson(this.#upstream, path, this.#signal);
  }

  write<T>(method: Write['method'], path: string, body: unknown): Promise<T> {
    return writeJson(this.#upstream, { method, path, body }, this.#signal);
  }
}
