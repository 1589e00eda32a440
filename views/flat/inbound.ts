/** Translates a request from flat names to upstream ones, and finds the workspaces that it goes to. */
import { openBody } from '../../lib/kube/body.ts';
import { notFound, notServed } from '../../lib/kube/errors.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { type ApiRequest, isConnect, isReview, pathOf, type WorkspaceId } from '../../lib/kube/resource.ts';
import type { StatusError } from '../../lib/kube/status.ts';
import { isPathSegment } from '../../lib/kube/url.ts';
import { withoutAlias } from './aliases.ts';
import { translateBody } from './body.ts';
import type { Placement } from './config.ts';
import { impliedWorkspace, needsOwnerLookup, routingName } from './destination.ts';
import {
  deletesAcrossWorkspaces,
  impossibleName,
  nothingToDelete,
  servedFromHomeOnly,
  servedFromMembersOnly,
} from './errors.ts';
import { type ParsedFlatName, parseFlatName, prefixOf } from './names.ts';
import { isServedFrom, placementOf } from './placement.ts';
import type { FlatScope } from './scope.ts';
import { type ItemFilter, translateSelectors } from './selectors.ts';

export type Target =
  /** `workspace` is whatever the client's prefix said. The caller must refuse one that is neither home nor a member. */
  | { type: 'one'; workspace: WorkspaceId; keep?: ItemFilter }
  | { type: 'all'; placement: Placement; keep?: ItemFilter }
  /** A list or watch that nothing can match. */
  | { type: 'none' }
  /** The request is untranslated. Find its owner by UID, then translate it again with that workspace. */
  | { type: 'owner' };

export interface TranslatedRequest {
  request: ApiRequest;
  target: Target;
  warnings: string[];
}

/** Throws a `StatusError` for what the flat view refuses. `ownerWorkspace` answers an earlier `owner` target. */
export function translateIn(
  request: ApiRequest,
  kind: Kind,
  scope: FlatScope,
  ownerWorkspace?: WorkspaceId,
): TranslatedRequest {
  if (!kind.namespaced && request.namespace !== undefined) throw notServed(pathOf(request));
  if (request.verb === 'list' || request.verb === 'watch') return translateCollection(request, kind, scope);
  if (request.verb === 'deletecollection') return translateDeleteCollection(request, kind, scope);
  return translateSingle(request, kind, scope, ownerWorkspace);
}

/** `only` is the workspace to ask when the path names none. */
function translateCollection(request: ApiRequest, kind: Kind, scope: FlatScope, only?: WorkspaceId): TranslatedRequest {
  const emptyResult: TranslatedRequest = { request, target: { type: 'none' }, warnings: [] };
  const path = request.namespace === undefined ? undefined : parsePathName(request.namespace, scope);
  if (path && isNonMember(path.workspace, scope)) return forNonMember(request, path.workspace);
  if (path && path.name === undefined) return emptyResult;
  const selection = translateSelectors({ request, kind, scope }, path?.workspace ?? only);
  if (!selection) return emptyResult;
  const { query, workspace, keep } = selection;
  if (workspace !== undefined && isNonMember(workspace, scope)) return forNonMember(request, workspace);
  if (workspace !== undefined && !isServedFrom(workspace, kind, scope)) return emptyResult;
  const target: Target =
    workspace === undefined ? { type: 'all', placement: placementOf(kind, scope) } : { type: 'one', workspace };
  return {
    request: { ...request, namespace: path?.name, query },
    target: { ...target, ...(keep && { keep }) },
    warnings: [],
  };
}

function translateDeleteCollection(request: ApiRequest, kind: Kind, scope: FlatScope): TranslatedRequest {
  const only = placementOf(kind, scope) === 'home' ? scope.home : undefined;
  const inbound = translateCollection(request, kind, scope, only);
  const { target } = inbound;
  if (target.type === 'none') throw nothingToDelete(kind);
  if (target.type !== 'one' || target.keep) throw deletesAcrossWorkspaces(kind);
  return inbound;
}

function translateSingle(
  request: ApiRequest,
  kind: Kind,
  scope: FlatScope,
  ownerWorkspace?: WorkspaceId,
): TranslatedRequest {
  // DeleteOptions hold no names, and the body of an exec, attach or proxy request belongs to the workload.
  const body = request.verb === 'delete' || isConnect(request) ? undefined : openBody(request);
  const flat = routingName(request, body?.object, kind) || undefined;
  const prefixed = flat !== undefined && prefixOf(flat) !== undefined;
  const implied = prefixed ? undefined : (ownerWorkspace ?? impliedWorkspace(request, body?.object, kind, scope));
  if (!prefixed && implied === undefined && needsOwnerLookup(request, body?.object, scope)) {
    return { request, target: { type: 'owner' }, warnings: [] };
  }

  const { workspace, name } = prefixed ? parsePathName(flat, scope) : { workspace: implied ?? scope.home, name: flat };
  if (isNonMember(workspace, scope)) return forNonMember(request, workspace);
  if (prefixed && name === undefined) throw impossibleNameError(request, kind, flat);
  if (implied === undefined && !isReview(kind) && !isServedFrom(workspace, kind, scope)) {
    throw workspace === scope.home ? servedFromMembersOnly(kind) : servedFromHomeOnly(kind, workspace);
  }

  const warnings = body ? translateBody(body, request, kind, workspace, scope) : [];
  const path = kind.namespaced ? { namespace: name } : request.name === undefined ? {} : { name };
  return {
    request: { ...request, ...path, ...(body && { body: body.bytes() }) },
    target: { type: 'one', workspace },
    warnings,
  };
}

/** Like `parseFlatName`, for a name that goes into a path, where `alpha--..` must not become `..`. */
function parsePathName(flat: string, scope: FlatScope): ParsedFlatName {
  const { workspace, name } = parseFlatName(withoutAlias(flat, scope), scope.home);
  return name !== undefined && isPathSegment(name) ? { workspace, name } : { workspace };
}

const isNonMember = (workspace: WorkspaceId, scope: FlatScope): boolean =>
  workspace !== scope.home && !scope.isMember(workspace);

const forNonMember = (request: ApiRequest, workspace: WorkspaceId): TranslatedRequest => ({
  request,
  target: { type: 'one', workspace },
  warnings: [],
});

function impossibleNameError(request: ApiRequest, kind: Kind, flat: string): StatusError {
  if (request.name !== undefined) return notFound(kind, request.name);
  return impossibleName(kind.namespaced || isReview(kind) ? 'namespace' : 'metadata.name', flat);
}
