import type { FastifyRequest } from 'fastify';
import { notServed } from '../../lib/kube/errors.ts';
import { discovery } from '../../routes/discovery.ts';
import { health } from '../../routes/health.ts';
import { list } from '../../routes/list.ts';
import { members } from '../../routes/members.ts';
import { nonResource } from '../../routes/non-resource.ts';
import { object } from '../../routes/object.ts';
import { homeDocument, openApiDocument, openApiIndex } from '../../routes/openapi.ts';
import type { RequestContext } from '../../routes/request-context.ts';
import { watch } from '../../routes/watch.ts';
import { abortAnswer } from '../error-handler.ts';

/** Hands the request to its route, which sends or merges it, and translates the answer out. */
export function answer({ context }: FastifyRequest): Promise<void> | void {
  // Not `await`, whose suspended function an open watch would hold.
  return route(context)?.catch((error: unknown) => {
    // Fastify no longer calls its error handler once a stream has taken the raw response.
    if (!context.response.begun) throw error;
    abortAnswer(context, error);
  });
}

function route(context: RequestContext): Promise<void> | void {
  const { operation, plan } = context;
  switch (operation.type) {
    case 'resource':
      if (!plan) return members(context, operation.request);
      if (plan.type === 'object') return object(context, plan);
      return plan.request.verb === 'list' ? list(context, plan) : watch(context, plan);
    case 'discovery':
      return discovery(context, operation.path);
    case 'openapi':
      return operation.groupVersion ? openApiDocument(context, operation.groupVersion) : openApiIndex(context);
    case 'document':
      return homeDocument(context, operation.path);
    case 'health':
      return health(context);
    case 'nonResource':
      return nonResource(context, operation.path, operation.query);
    case 'unknown':
      throw notServed(operation.path);
  }
}
