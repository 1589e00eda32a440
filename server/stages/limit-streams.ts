import type { FastifyRequest } from 'fastify';
import { isEndless } from '../../lib/kube/resource.ts';

/** Counts a watch, a log or a tunnel against its caller's limit, and ends it when the credential ends or the gateway stops. */
export function limitStreams({ context, server }: FastifyRequest): void {
  const { caller, virtualWorkspace, request, signal } = context;
  context.closing =
    request && isEndless(request)
      ? server.services.openStreams.admit({ caller, endpoint: virtualWorkspace.endpoint, request, context })
      : signal;
}
