import pLimit, { type LimitFunction } from 'p-limit';
import { Lifetime } from '../../../lib/async/clock.ts';
import type { WorkspaceId } from '../../../lib/kube/resource.ts';
import { isAllowed, type ResourceAttributes } from '../../../upstream/calls.ts';
import type { Upstream } from '../../../upstream/upstream.ts';
import { memberUser } from '../member-user.ts';

const reviewsAtOnce = 4;
const reviewTimeoutMs = 5000;

/** Asks `provider` whether a member may do something there. Throws when it cannot tell. */
export type AccessReviewer = (provider: Upstream, attributes: ResourceAttributes) => Promise<boolean>;

/** Each pair of member and provider has its own queue, so that a busy member or a hanging provider delays no other. */
export function accessReviewerFor(member: WorkspaceId, signal: AbortSignal): AccessReviewer {
  const queues = new WeakMap<Upstream, LimitFunction>();
  return (provider, attributes) => {
    const queue = queues.get(provider) ?? pLimit(reviewsAtOnce);
    queues.set(provider, queue);
    return queue(() =>
      new Lifetime(signal)
        .endAfter(provider.clock, reviewTimeoutMs)
        .run((timeout) => isAllowed(provider, memberUser(member), attributes, timeout)),
    );
  };
}
