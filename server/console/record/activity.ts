import type { Caller } from '../../../auth/caller.ts';
import type { Clock } from '../../../lib/async/clock.ts';
import { relayPrefix } from '../../../lib/kube/relay-url.ts';
import { resourceName } from '../../../lib/kube/resource.ts';
import type { StatusError } from '../../../lib/kube/status.ts';
import type { RequestContext } from '../../../routes/request-context.ts';
import type { ActivityRecord, ReviewReport } from '../../../routes/activity.ts';
import { placeOf } from '../text.ts';
import { explain, explainReview, isRefusal } from './explain.ts';
import { ownerKey } from './owner.ts';
import { Rates } from './rates.ts';
import { Refusals } from './refusals.ts';

/** The owners of what belongs to no caller. No `ownerKey` equals one, so no caller sees theirs as its own. */
export const owners = { strangers: 'strangers', reviews: 'reviews' };

/** What the console keeps of the traffic as it passes. It is all the work that the console causes while nobody looks. */
export class Activity implements ActivityRecord {
  readonly rates = new Rates();
  readonly refusals = new Refusals();
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  answered(context: RequestContext, code: number, now: number): void {
    const { refusal } = context.response;
    this.rates.add(context.caller, 'requests', 1, now);
    if (isRefusal(code, refusal)) this.#refused(context, code, refusal);
  }

  eventsSent(caller: Caller, count: number, now: number): void {
    this.rates.add(caller, 'events', count, now);
  }

  failedLate(context: RequestContext, error: StatusError): void {
    this.#refused(context, error.code, error);
  }

  reviewed(report: ReviewReport): void {
    const { outcome, target, workspace } = report;
    if (outcome !== 'denied' && outcome !== 'refused' && outcome !== 'failed') return;
    // The doctor's dry runs are often denied, and that shows that the webhook works.
    if (outcome === 'denied' && report.dryRun) return;
    const refusal = {
      type: 'review' as const,
      caller: report.user ?? (target ? 'an API server' : 'unauthenticated'),
      verb: report.operation?.toLowerCase() ?? (target?.type === 'conversion' ? 'convert' : 'review'),
      resource: joined(report.resource, report.subresource),
      workspace: workspace ?? '',
      place: report.endpoint && placeOf(report.endpoint),
      code: outcome === 'denied' ? 'denied' : String(report.code),
      object: joined(report.namespace, report.name),
      requestId: report.requestId,
      ...explainReview(report),
    };
    this.refusals.add(target ? owners.reviews : owners.strangers, refusal, this.#clock.now());
  }

  #refused(context: RequestContext, code: number, error: StatusError | undefined): void {
    const { caller, address, operation, workspace } = context as Partial<RequestContext>;
    const request = operation?.type === 'resource' ? operation.request : undefined;
    // A relay path holds a signature, and a query may hold a command line.
    const path = context.url.startsWith(relayPrefix) ? relayPrefix : (context.url.split('?', 1)[0] ?? '');
    const refusal = {
      type: 'request' as const,
      caller: caller?.user.name ?? 'unauthenticated',
      verb: request?.verb ?? context.raw.method?.toLowerCase() ?? '',
      resource: request ? joined(resourceName(request), request.subresource) : '',
      workspace: workspace?.name ?? (address?.view?.type === 'member' ? address.view.workspace : ''),
      code: String(code),
      place: address && placeOf(address.endpoint),
      object: request ? joined(request.namespace, request.name) : path,
      requestId: context.id,
      ...explain(code, error),
    };
    const now = this.#clock.now();
    this.rates.add(caller, 'refused', 1, now);
    this.refusals.add(caller ? ownerKey(caller) : owners.strangers, refusal, now);
  }
}

const joined = (...parts: (string | undefined)[]): string => parts.filter(Boolean).join('/');
