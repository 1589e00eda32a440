import type { FastifyReply, FastifyRequest, HookHandlerDoneFunction } from 'fastify';
import { relayPrefix } from '../../lib/kube/relay-url.ts';
import { resourceName } from '../../lib/kube/resource.ts';
import type { RequestContext } from '../../routes/request-context.ts';
import { formatEndpoint } from '../../workspaces/virtual/address.ts';

/** Logs and counts a request as its answer begins, so a watch is logged when it opens. */
export function audit(
  request: FastifyRequest,
  reply: FastifyReply,
  _body: unknown,
  done: HookHandlerDoneFunction,
): void {
  // A request with a made-up method has no context: see `handleError`.
  if (request.context) recordAnswer(reply, reply.statusCode);
  done();
}

/** For `/metrics` and `/console`, which are logged but must not show up in their own figures. */
export function auditPage(
  request: FastifyRequest,
  reply: FastifyReply,
  _body: unknown,
  done: HookHandlerDoneFunction,
): void {
  const { context } = request;
  writeLine(request, reply.statusCode, context.services.clock.now() - context.startedAt);
  done();
}

/** What `audit` does, for an answer that takes the raw response and so passes no `onSend` hook. */
export function recordAnswer({ request, server }: FastifyReply, code: number): void {
  const { metrics, activity, clock } = server.services;
  const { context } = request;
  const now = clock.now();
  writeLine(request, code, now - context.startedAt);
  metrics.answered(context, code, now - context.startedAt, context.response.refusal);
  activity.answered(context, code, now);
}

function withoutQuery(url: string): string {
  const mark = url.indexOf('?');
  return mark < 0 ? url : url.slice(0, mark);
}

/** A request's one log line. It holds no credential, and nothing of a body or a query, which can hold a command line. */
function writeLine({ context, method, server }: FastifyRequest, code: number, ms: number): void {
  const { caller, address, operation, workspace } = context as Partial<RequestContext>;
  const { refusal } = context.response;
  const request = operation?.type === 'resource' ? operation.request : undefined;
  const denied = code === 401 || code === 403;
  // The message of a 400 or a 422 may quote a Secret's value.
  const reason = refusal && (denied || code >= 500 || code === 429 ? refusal.message : refusal.status.reason);
  // A refusal's cause can be any value, which only pino prints safely.
  server.services.log[refusal ? 'info' : 'infoBatched'](
    {
      reqId: context.id,
      method,
      // A relay path holds a signature. It gets here with a method that Fastify does not know.
      path: context.url.startsWith(relayPrefix) ? relayPrefix : withoutQuery(context.url),
      caller: caller?.user.name,
      // On kcp, service accounts of different workspaces share a name.
      uid: caller?.user.uid,
      // A token with `--as` goes by its user's name, but is revoked by its own.
      tokenName: caller?.rights.of === 'user' ? caller.token?.name : undefined,
      groups: caller?.user.groups,
      virtualWorkspace: address && (formatEndpoint(address.endpoint) || '/'),
      view: address?.view?.type,
      verb: request?.verb ?? method.toLowerCase(),
      resource: request && resourceName(request),
      subresource: request?.subresource,
      namespace: request?.namespace,
      name: request?.name,
      code,
      // A refusal may come before the workspace is looked up.
      workspace: workspace?.id ?? (address?.view?.type === 'member' ? address.view.workspace : undefined),
      ms,
      decision: denied ? 'deny' : refusal ? 'error' : 'allow',
      reason:
        reason ??
        (caller?.rights.of === 'gateway' ? "within the token's scope and the grant" : 'allowed by RBAC and the grant'),
      cause: refusal?.cause,
    },
    'request',
  );
}
