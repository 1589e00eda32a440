import type { FastifyRequest } from 'fastify';
import { parseUrl } from '../../workspaces/virtual/address.ts';

/** Finds out who is calling. It comes first, so that an unauthenticated client learns nothing, not even which URLs are well-formed. */
export function authenticate(request: FastifyRequest): Promise<void> | void {
  const { context, server } = request;
  const caller = server.services.authenticator.known(context.raw);
  if (!caller) return identifyCaller(request);
  context.caller = caller;
}

/** What `authenticate` does for a caller who is not known already. It is also a Fastify hook, for the routes outside the pipeline. */
export async function identifyCaller({ context, server, method }: FastifyRequest): Promise<void> {
  const workspaceOf = (): string | undefined => onlyWorkspaceIn(method, context.url);
  context.caller = await server.services.authenticator.authenticate(context.raw, context.signal, workspaceOf);
}

/** The workspace in which kcp would authenticate a request for this URL. Its virtual workspaces ask none. */
function onlyWorkspaceIn(method: string, url: string): string | undefined {
  try {
    const { endpoint, view } = parseUrl(method, url).address;
    return view?.type === 'member' && endpoint.type === 'root' ? view.workspace : undefined;
  } catch {
    return undefined;
  }
}
