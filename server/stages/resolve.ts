import type { FastifyRequest } from 'fastify';
import { copyView } from '../../views/copy-view.ts';
import { endpointObjectView } from '../../views/endpoint-object-view.ts';
import { withTokenIssuers } from '../../views/reviews/token-review.ts';
import { withShardLeases } from '../../views/shard-leases.ts';
import { viewOf } from '../../views/views.ts';
import { gatewayUrlFor } from '../gateway-url.ts';

/** Decides where the request goes: to one workspace or, for a list or a watch, to many. */
export async function resolve({ context }: FastifyRequest): Promise<void> {
  const { address, caller, request, translation } = context;
  const gatewayUrl = (): string => gatewayUrlFor(context.headers, context.services.settings.externalUrl);
  const view = caller.scope.copy
    ? copyView
    : ((translation && endpointObjectView(context, translation.request, gatewayUrl)) ?? viewOf(address));
  context.coverage = await view.coverage(context, request);
  if (!translation) return;

  const { verb } = translation.request;
  const plan =
    verb === 'list' || verb === 'watch'
      ? await view.resolveCollection(context, translation)
      : await view.resolveObject(context, translation);
  context.plan = withTokenIssuers(context, withShardLeases(context, plan));
  context.workspace = context.plan.type === 'object' ? context.plan.workspace : context.plan.coverage.one;
}
