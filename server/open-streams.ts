import { type Caller, callerKey } from '../auth/caller.ts';
import { Lifetime } from '../lib/async/clock.ts';
import { tooMany } from '../lib/kube/errors.ts';
import type { ApiRequest } from '../lib/kube/resource.ts';
import type { RequestContext } from '../routes/request-context.ts';
import type { Endpoint } from '../workspaces/virtual/definitions.ts';

/** A watch, a log or a tunnel. */
export interface OpenStream {
  caller: Caller;
  endpoint: Endpoint;
  request: ApiRequest;
  /** The later stages may not have run yet. */
  context: RequestContext;
}

export class OpenStreams {
  readonly #limit: number;
  readonly #byCaller = new Map<string, Set<OpenStream>>();

  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Holds the stream until `signal` aborts, or refuses it if its caller has too many. */
  admit(stream: OpenStream, signal: AbortSignal): void {
    const key = callerKey(stream.caller);
    const own = this.#byCaller.get(key) ?? new Set();
    if (own.size >= this.#limit) throw tooMany('open watches of this caller', this.#limit, 'maxWatchesPerCaller');
    this.#byCaller.set(key, own.add(stream));
    new Lifetime(signal).defer(() => {
      own.delete(stream);
      if (own.size === 0) this.#byCaller.delete(key);
    });
  }

  /** Those of one caller, or everybody's. */
  list(caller?: Caller): OpenStream[] {
    const sets = caller ? [this.#byCaller.get(callerKey(caller)) ?? []] : [...this.#byCaller.values()];
    return sets.flatMap((streams) => [...streams]);
  }
}
