import type { ZodType } from 'zod';
import { Lifetime, sleep, within } from '../../lib/async/clock.ts';
import { combine, derive, type Live, LiveValue, until } from '../../lib/async/live.ts';
import { backoff, exponentialMs } from '../../lib/async/retry.ts';
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import type { GroupVersionResource } from '../../lib/kube/resource.ts';
import { messageOf } from '../../lib/kube/status.ts';
import type { Log } from '../../lib/log.ts';
import { isAllowed, type ResourceAttributes } from '../../upstream/calls.ts';
import { inform } from '../../upstream/informer.ts';
import type { Workspace } from '../membership.ts';
import { memberUser } from './member-user.ts';

export interface MembershipRequest<T> {
  /** The resource in which a cluster requests membership: APIBindings or LogicalClusters. */
  resource: GroupVersionResource;
  shape: ZodType;
  /** Whether the object is a request to join this virtual workspace. */
  applies(object: T, cluster: Workspace): boolean;
  /** What the cluster's user must be allowed to do in home. */
  right: ResourceAttributes;
  home: Workspace;
  recheckMs: number;
  log: Log;
}

/** A member's request objects, an empty list for a cluster that is no member, or why that is not known. */
export type ReviewResult<T> = readonly T[] | 'pending' | 'failed';

/** Stands in for the requests of a cluster that cannot be read. */
const unreadable = ['unread'];

/**
 * Follows whether one cluster is a member. A tenant administers its own cluster, so an object there is only a request.
 * Home's authorizer decides, and is asked again every `recheckMs` for as long as the request exists.
 */
export function reviewMembership<T extends KubeObject>(
  cluster: Workspace,
  request: MembershipRequest<T>,
  signal: AbortSignal,
): Live<ReviewResult<T>> {
  const informed = inform<T>(cluster.upstream, request.resource, {
    shape: request.shape,
    log: request.log,
    signal,
  });
  const requests = derive(informed, ({ objects }) => objects?.filter((object) => request.applies(object, cluster)));
  const decision = new LiveValue<boolean | 'pending' | 'failed'>('pending');
  // A cluster that cannot be read may hold a request, so it is reviewed too. If it is denied, lists need not wait for
  // it.
  const toReview = derive(informed, ({ failure }) => requests.value ?? (failure ? unreadable : undefined));
  void keepReviewing(cluster, toReview, decision, request, signal);

  return combine([requests, decision], () => {
    if (requests.value?.length === 0 || decision.value === false) return [];
    if (!requests.value) return decision.value === 'pending' ? 'pending' : 'failed';
    return decision.value === true ? requests.value : decision.value;
  });
}

async function keepReviewing<T>(
  cluster: Workspace,
  requests: Live<readonly unknown[] | undefined>,
  decision: LiveValue<boolean | 'pending' | 'failed'>,
  { home, right, recheckMs, log }: MembershipRequest<T>,
  signal: AbortSignal,
): Promise<void> {
  const { clock } = home.upstream;
  const hasRequests = (objects: readonly unknown[] | undefined): boolean => Boolean(objects?.length);
  let denials = 0;
  while (!signal.aborted && (await until(requests, hasRequests, signal))) {
    const reviewed = requests.value;
    let allowed = false;
    try {
      allowed = await new Lifetime(signal).run((asking) =>
        isAllowed(home.upstream, memberUser(cluster.id), right, asking),
      );
      if (allowed !== decision.value) decision.set(allowed);
    } catch (error) {
      // While home is down, the last decision holds.
      if (decision.value === 'pending' && !signal.aborted) {
        log.warn({ workspace: cluster.id, reason: messageOf(error) }, 'cannot check whether a cluster may be a member');
        decision.set('failed');
      }
    }
    denials = allowed ? 0 : denials + 1;
    const needsReview = (objects: readonly unknown[] | undefined): boolean =>
      allowed ? !hasRequests(objects) : objects !== reviewed;
    if (!allowed) await sleep(clock, backoff(0), signal);
    await within(clock, allowed ? recheckMs : exponentialMs(denials, 100, recheckMs), requests, needsReview, signal);
    if (!hasRequests(requests.value)) decision.set('pending');
  }
}
