import type { FastifyRequest } from 'fastify';
import { forbidden } from '../../lib/kube/errors.ts';
import { hasCode } from '../../lib/kube/status.ts';

/** Checks that the caller may use the virtual workspace, and opens it. A caller who is refused has started no watch. */
export async function authorize({ context, server }: FastifyRequest): Promise<void> {
  const { address, caller, request, signal } = context;
  try {
    const verb = request?.verb ?? 'get';
    context.virtualWorkspace = await server.services.registry.authorize(address.endpoint, caller, verb, signal);
  } catch (error) {
    // To a controller, 404 for a named object means that it was deleted. Only its workspace may say that.
    throw hasCode(error, 404) && request?.name !== undefined ? forbidden(error.message.replace(/\.$/, '')) : error;
  }
}
