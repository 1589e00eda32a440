import { Lifetime } from '../../lib/async/clock.ts';
import { tooMany } from '../../lib/kube/errors.ts';

/** Limits the reviews that each sender has under way. No limit is shared, so one sender cannot use up another's. */
export class ReviewQuota {
  readonly #used = new Map<string, { reviews: number; bytes: number }>();
  readonly #maxReviews: number;
  readonly #maxBytes: number;

  constructor(maxReviews: number, maxBytes: number) {
    this.#maxReviews = maxReviews;
    this.#maxBytes = maxBytes;
  }

  /** Counts a review until `signal` aborts. Throws 429, after which an API server tries again within its timeout. */
  take(sender: string, bytes: number, signal: AbortSignal): void {
    const used = this.#used.get(sender) ?? { reviews: 0, bytes: 0 };
    if (used.reviews >= this.#maxReviews)
      throw tooMany('reviews of this workspace under way', this.#maxReviews, 'maxReviewsPerMember');
    if (used.bytes + bytes > this.#maxBytes)
      throw tooMany("bytes in this workspace's reviews", used.bytes, 'maxBodyBytes');
    used.reviews++;
    used.bytes += bytes;
    this.#used.set(sender, used);
    new Lifetime(signal).defer(() => {
      used.bytes -= bytes;
      if (--used.reviews === 0) this.#used.delete(sender);
    });
  }
}
