export interface Rate {
  perSecond: number;
  /** The most tokens that the bucket holds. It starts full. */
  burst: number;
}

/** A token bucket. Times are in milliseconds, from the caller's clock. */
export class TokenBucket {
  readonly #rate: Rate;
  #tokens: number;
  #countedAt = Number.NEGATIVE_INFINITY;

  constructor(rate: Rate) {
    this.#rate = rate;
    this.#tokens = rate.burst;
  }

  /** How long until a token is there: 0 if one is now. */
  waitMs(now: number): number {
    return (Math.max(1 - this.#tokensAt(now), 0) * 1000) / this.#rate.perSecond;
  }

  /** Takes a token. If there is none, it takes the next one in advance. */
  take(now: number): void {
    this.#tokens = this.#tokensAt(now) - 1;
    this.#countedAt = now;
  }

  #tokensAt(now: number): number {
    const { perSecond, burst } = this.#rate;
    return Math.min(burst, this.#tokens + (Math.max(now - this.#countedAt, 0) * perSecond) / 1000);
  }
}
