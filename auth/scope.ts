import { forbidden } from '../lib/kube/errors.ts';
import type { Caller } from '../lib/kube/identity.ts';
import { type ApiRequest, isConnect, isRead, isReview } from '../lib/kube/resource.ts';
import type { Operation } from '../lib/kube/url.ts';
import { memoize } from '../lib/memo.ts';
import { type Address, parseAddress, type ViewName } from '../workspaces/virtual/address.ts';
import type { Endpoint } from '../workspaces/virtual/definitions.ts';

export interface Confined {
  /** With the workspace of a one-member token in its scope. */
  caller: Caller;
  endpoint: Endpoint;
  view: ViewName;
}

const wildcard: ViewName = { type: 'wildcard' };

/**
 * Holds a request to its token's path and verbs. Workspaces and shards are held later, where the members are known.
 * A URL that names neither a virtual workspace nor a view gets the token's, since many tools drop a server URL's path.
 */
export async function confine(
  caller: Caller,
  asked: Address,
  operation: Operation,
  isSame: (a: Endpoint, b: Endpoint) => Promise<boolean>,
): Promise<Confined> {
  const { path, readOnly } = caller.scope;
  if (path === undefined) return { caller, endpoint: asked.endpoint, view: asked.view ?? wildcard };
  if (readOnly && operation.type === 'resource' && !onlyLooks(operation.request))
    throw forbidden('the token is read-only');

  const own = parseAddress(path);
  const endpoint = asked.endpoint.type === 'root' && !asked.view ? own.endpoint : asked.endpoint;
  const view = asked.view ?? own.view ?? wildcard;
  if (!covers(own.view, view) || !(await isSame(own.endpoint, endpoint)))
    throw forbidden(`the token is confined to ${path}`);
  return { caller: narrowed(caller), endpoint, view };
}

const narrowed = memoize((caller: Caller): Caller => {
  const { view } = parseAddress(caller.scope.path ?? '/');
  return view?.type === 'member' ? { ...caller, scope: { ...caller.scope, workspaces: [view.workspace] } } : caller;
});

/** The wildcard takes in each member's own view, through which workspace-aware clients write. */
const covers = (own: ViewName | undefined, asked: ViewName): boolean =>
  !own || own.type === asked.type || (own.type === 'wildcard' && asked.type === 'member');

/** Asking about one's own rights changes nothing, though it is a create. */
const onlyLooks = (request: ApiRequest): boolean =>
  (isRead(request) && !isConnect(request)) || (isReview(request) && request.resource.startsWith('selfsubject'));
