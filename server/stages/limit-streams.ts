import type { FastifyRequest } from 'fastify';
import { Lifetime } from '../../lib/async/clock.ts';
import { type ApiRequest, isEndless } from '../../lib/kube/resource.ts';
import type { RequestContext } from '../../routes/request-context.ts';
import type { Services } from '../services.ts';

/** Counts a watch, a log or a tunnel against its caller's limit, and ends it when the credential ends or the gateway stops. */
export function limitStreams({ context, server }: FastifyRequest): void {
  const { request, signal } = context;
  context.closing = request && isEndless(request) ? admit(server.services, context, request) : signal;
}

function admit(services: Services, context: RequestContext, request: ApiRequest): AbortSignal {
  const { caller, virtualWorkspace, signal } = context;
  const { openStreams, authenticator, keys, clock, stopping } = services;
  openStreams.admit({ caller, endpoint: virtualWorkspace.endpoint, request, context }, signal);
  const closing = new Lifetime(signal).endWith(stopping).endWhen(keys, () => authenticator.isRevoked(caller));
  if (caller.expiresAt !== undefined) closing.defer(clock.after(caller.expiresAt - clock.now(), () => closing.end()));
  return closing.signal;
}
