import { badParameter, notServed } from '../lib/kube/errors.ts';
import { sameResource } from '../lib/kube/resource.ts';
import { isWorkspaceName, type Operation } from '../lib/kube/url.ts';
import { underTrafficRules } from '../server/stages/traffic-rules.ts';
import type { FlatRules } from '../views/flat/rules.ts';
import { FlatView } from '../views/flat-view.ts';
import { memberView, namedMember } from '../views/member-view.ts';
import { withShardLeases } from '../views/shard-leases.ts';
import { wildcardView } from '../views/wildcard-view.ts';
import { memberKind } from '../workspaces/members-api/member-kind.ts';
import type { ViewName } from '../workspaces/virtual/address.ts';
import { discovery } from './discovery.ts';
import { list } from './list.ts';
import { members } from './members.ts';
import { object } from './object.ts';
import { homeDocument, openApiDocument, openApiIndex } from './openapi.ts';
import type { Call, View } from './request-context.ts';
import { clusterHeader } from './response.ts';
import { watch } from './watch.ts';

/** The view that a request asks for, with all that wraps it. */
export async function openView(call: Call, name: ViewName, operation: Operation, rules: FlatRules): Promise<View> {
  const view = underTrafficRules(call, withShardLeases(call, await plainView(call, name, operation, rules)));
  return name.type === 'member' ? view : { ...view, coverage: { withMembersApi: true, ...view.coverage } };
}

/** On the wildcard, the header and then the token may narrow the view to one member. */
async function plainView(call: Call, name: ViewName, operation: Operation, rules: FlatRules): Promise<View> {
  if (name.type === 'flat') return new FlatView(call, rules);
  const request = operation.type === 'resource' ? operation.request : undefined;
  if (name.type === 'member') return memberView(call, await namedMember(call, name.workspace, request));

  const header = call.response.raw.req.headers[clusterHeader]?.toString();
  if (header !== undefined && !isWorkspaceName(header))
    throw badParameter('X-Kubernetes-Cluster', header, "it must be a workspace's id or path");
  const scoped = call.virtualWorkspace.caller.scope.workspaces;
  const narrowed = header ?? (scoped?.length === 1 ? scoped[0] : undefined);
  return wildcardView(call, narrowed === undefined ? undefined : await namedMember(call, narrowed, request));
}

export async function answer(call: Call, view: View, operation: Operation): Promise<void> {
  const { accept } = call.response.raw.req.headers;
  switch (operation.type) {
    case 'resource': {
      const { request } = operation;
      if (view.coverage.withMembersApi && sameResource(request, memberKind)) return members(call, view, request);
      return (request.verb === 'list' ? list : request.verb === 'watch' ? watch : object)(call, view, request);
    }
    case 'discovery':
      return discovery(call, view, operation.path, accept);
    case 'openapi':
      return operation.groupVersion ? openApiDocument(call, view, operation.groupVersion) : openApiIndex(call, view);
    case 'document':
      return homeDocument(call, view, operation.path, accept);
    case 'health':
      return call.response.send(200, { 'content-type': 'text/plain' }, Buffer.from('ok'));
    case 'unknown':
      throw notServed(operation.path);
  }
}
