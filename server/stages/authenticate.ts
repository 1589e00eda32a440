import type { FastifyRequest } from 'fastify';

/** Finds out who is calling. It comes first, so that an unauthenticated client learns nothing, not even which URLs are well-formed. */
export async function authenticate({ context, server }: FastifyRequest): Promise<void> {
  context.caller = await server.services.authenticator.authenticate(context.raw, context.signal);
}
