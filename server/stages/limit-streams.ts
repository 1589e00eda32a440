import type { FastifyRequest } from 'fastify';
import { Lifetime } from '../../lib/async/clock.ts';
import { isEndless } from '../../lib/kube/resource.ts';

/** Counts a watch, a log or a tunnel against its caller's limit, and ends it when the credential ends or the gateway stops. */
export async function limitStreams({ context, server }: FastifyRequest): Promise<void> {
  const { caller, request, virtualWorkspace, signal } = context;
  context.closing = signal;
  if (!request || !isEndless(request)) return;

  const { openStreams, authenticator, keys, clock, stopping } = server.services;
  openStreams.admit({ caller, endpoint: virtualWorkspace.endpoint, request }, signal);
  const closing = new Lifetime(signal).endWith(stopping).endWhen(keys, () => authenticator.isRevoked(caller));
  if (caller.expiresAt !== undefined) closing.defer(clock.after(caller.expiresAt - clock.now(), () => closing.end()));
  context.closing = closing.signal;
}
