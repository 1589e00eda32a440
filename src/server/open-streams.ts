import { Lifetime } from '../kube/clock.ts';
import { tooMany } from '../kube/errors.ts';
import type { Caller } from '../kube/identity.ts';

/** Counts each caller's watches, logs and tunnels. */
export class OpenStreams {
  readonly #limit: number;
  readonly #counts = new Map<string, number>();

  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Counts one more until `signal` aborts, or refuses it. */
  admit({ user }: Caller, signal: AbortSignal): void {
    // On kcp, service accounts of different workspaces share a name.
    const key = JSON.stringify([user.name, user.uid]);
    const count = this.#counts.get(key) ?? 0;
    if (count >= this.#limit) throw tooMany('open watches of this caller', this.#limit, 'maxWatchesPerCaller');
    this.#counts.set(key, count + 1);
    new Lifetime(signal).defer(() => {
      const left = (this.#counts.get(key) ?? 1) - 1;
      if (left > 0) this.#counts.set(key, left);
      else this.#counts.delete(key);
    });
  }
}
