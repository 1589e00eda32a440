/**
 * Refuses a flat write that would not mean in its workspace what the controller meant. Translation alone cannot tell,
 * so these checks ask the workspaces, but only about a write that gives cause.
 */
import { openBody } from '../../lib/kube/body.ts';
import { type ApiRequest, isConnect, isReview } from '../../lib/kube/resource.ts';
import type { ViewContext } from '../view.ts';
import { assertFactsKept } from './facts.ts';
import { assertOwnersNear } from './owners.ts';
import { type FlatWrite, PendingWrite } from './pending-write.ts';
import { assertTiesHold } from './ties.ts';

/** Whether the request stores its body. */
export const storesBody = (request: ApiRequest): boolean =>
  (request.verb === 'create' || request.verb === 'update' || request.verb === 'patch') &&
  !isConnect(request) &&
  !isReview(request);

export async function guardWrite(context: ViewContext, write: FlatWrite): Promise<void> {
  const body = openBody(write.original);
  if (!body) return;
  const pending = new PendingWrite(write, body, context.signal);
  await assertTiesHold(context, pending);
  if (write.request.subresource !== undefined) return;
  await assertOwnersNear(context, pending);
  await assertFactsKept(context, pending);
}
