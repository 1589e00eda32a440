import type { Caller } from '../../lib/kube/identity.ts';
import { resourceName, type WorkspaceId } from '../../lib/kube/resource.ts';
import type { StatusError } from '../../lib/kube/status.ts';
import type { Operation } from '../../lib/kube/url.ts';
import type { Log } from '../../lib/log.ts';
import { type Address, formatEndpoint } from '../../workspaces/virtual/address.ts';

/** What the stages have learnt of a request so far. */
export interface RequestTrail {
  id: string;
  method: string;
  /** Without the query, which can hold a command line. */
  path: string;
  operation?: Operation;
  caller?: Caller;
  address?: Address;
}

/** Writes a request's one line, when its answer begins. It holds no credential and nothing of a body. */
export function audit(
  log: Log,
  { id, method, path, operation, caller, address }: RequestTrail,
  outcome: { code: number; workspace?: WorkspaceId; ms: number },
  refusal?: StatusError,
): void {
  const request = operation?.type === 'resource' ? operation.request : undefined;
  const denied = outcome.code === 401 || outcome.code === 403;
  // The message of a 400 or a 422 may quote a Secret's value.
  const reason =
    refusal && (denied || outcome.code >= 500 || outcome.code === 429 ? refusal.message : refusal.status.reason);
  log.info(
    {
      reqId: id,
      method,
      path,
      caller: caller?.user.name,
      // On kcp, service accounts of different workspaces share a name.
      uid: caller?.user.uid,
      groups: caller?.user.groups,
      virtualWorkspace: address && (formatEndpoint(address.endpoint) || '/'),
      view: address?.view?.type,
      verb: request?.verb ?? method.toLowerCase(),
      resource: request && resourceName(request),
      subresource: request?.subresource,
      namespace: request?.namespace,
      name: request?.name,
      code: outcome.code,
      // A refusal may come before the workspace is looked up.
      workspace: outcome.workspace ?? (address?.view?.type === 'member' ? address.view.workspace : undefined),
      ms: outcome.ms,
      decision: denied ? 'deny' : refusal ? 'error' : 'allow',
      reason:
        reason ??
        (caller?.rights.of === 'gateway' ? "within the token's scope and the grant" : 'allowed by RBAC and the grant'),
      cause: refusal?.cause,
    },
    'request',
  );
}
