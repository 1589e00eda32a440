import { type Caller, callerKey } from '../auth/caller.ts';
import type { Keys } from '../auth/keys.ts';
import { isRevoked } from '../auth/revocation.ts';
import { type Clock, Lifetime } from '../lib/async/clock.ts';
import type { Live } from '../lib/async/live.ts';
import { Signal } from '../lib/async/signal.ts';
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

export interface OpenStreamsOptions {
  /** For each caller. */
  limit: number;
  keys: Live<Keys>;
  clock: Clock;
  stopping: AbortSignal;
}

/** An open stream and the signal that ends it, in one object, since there can be tens of thousands. */
class Admitted extends Signal implements OpenStream {
  readonly caller: Caller;
  readonly endpoint: Endpoint;
  readonly request: ApiRequest;
  readonly context: RequestContext;
  readonly #release: (stream: Admitted) => void;

  constructor({ caller, endpoint, request, context }: OpenStream, release: (stream: Admitted) => void) {
    super();
    this.caller = caller;
    this.endpoint = endpoint;
    this.request = request;
    this.context = context;
    this.#release = release;
  }

  /** The abort listener of the request's own signal. */
  handleEvent(): void {
    this.abort(this.context.signal.reason);
    this.#release(this);
  }
}

/** Counts the open streams, and ends those whose token expires or is revoked, and all when the gateway stops. */
export class OpenStreams {
  readonly #options: OpenStreamsOptions;
  readonly #byCaller = new Map<string, Set<Admitted>>();
  /** The streams of one token share a timer. */
  readonly #byExpiry = new Map<number, { streams: Set<Admitted>; cancel: () => void }>();

  constructor(options: OpenStreamsOptions) {
    this.#options = options;
    const endThoseOver = (): void => {
      for (const streams of this.#byCaller.values()) for (const stream of streams) this.#endIfOver(stream);
    };
    new Lifetime(options.stopping).defer(options.keys.subscribe(endThoseOver)).defer(endThoseOver);
  }

  /**
   * Counts the stream until its request is over, or refuses it if its caller has too many. The result aborts when the
   * stream must end.
   */
  admit(given: OpenStream): AbortSignal {
    const { caller, context } = given;
    const { limit } = this.#options;
    const own = this.#byCaller.get(callerKey(caller)) ?? new Set();
    if (own.size >= limit) throw tooMany('open watches of this caller', limit, 'maxWatchesPerCaller');
    if (context.signal.aborted) return context.signal;
    const stream = new Admitted(given, this.#release);
    this.#byCaller.set(callerKey(caller), own.add(stream));
    if (caller.expiresAt !== undefined) this.#endingAt(caller.expiresAt).add(stream);
    context.signal.addEventListener('abort', stream);
    this.#endIfOver(stream);
    return stream;
  }

  /** Those of one caller, or everybody's. */
  list(caller?: Caller): OpenStream[] {
    const sets = caller ? [this.#byCaller.get(callerKey(caller)) ?? []] : [...this.#byCaller.values()];
    return sets.flatMap((streams) => [...streams]);
  }

  #endIfOver(stream: Admitted): void {
    const { stopping, keys } = this.#options;
    const { token } = stream.caller;
    if (stopping.aborted || (token && isRevoked(keys.value, token))) stream.abort(Lifetime.ended);
  }

  #endingAt(time: number): Set<Admitted> {
    const known = this.#byExpiry.get(time);
    if (known) return known.streams;
    const { clock } = this.#options;
    const streams = new Set<Admitted>();
    const cancel = clock.after(time - clock.now(), () => {
      this.#byExpiry.delete(time);
      for (const stream of streams) stream.abort(Lifetime.ended);
    });
    this.#byExpiry.set(time, { streams, cancel });
    return streams;
  }

  readonly #release = (stream: Admitted): void => {
    const { caller } = stream;
    const own = this.#byCaller.get(callerKey(caller));
    if (own?.delete(stream) && own.size === 0) this.#byCaller.delete(callerKey(caller));
    if (caller.expiresAt === undefined) return;
    const ending = this.#byExpiry.get(caller.expiresAt);
    if (!ending?.streams.delete(stream) || ending.streams.size > 0) return;
    ending.cancel();
    this.#byExpiry.delete(caller.expiresAt);
  };
}
