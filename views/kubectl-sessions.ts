/**
 * `kubectl rollout status`, `wait`, `delete` and `get -w` ask for an object, and then list and watch its name. On the
 * wildcard that would cover every namesake, so it is held to the workspace where that run of kubectl found the object.
 */
import { LRUCache } from 'lru-cache';
import { callerKey } from '../auth/caller.ts';
import type { ApiRequest, WorkspaceId } from '../lib/kube/resource.ts';
import { parseFieldSelector } from '../lib/kube/selectors.ts';
import { fingerprint } from '../workspaces/sources/source.ts';
import type { ViewContext } from './view.ts';

export class KubectlSessions {
  readonly #found = new LRUCache<string, WorkspaceId>({ max: 10_000 });

  noteFound(context: ViewContext, request: ApiRequest, workspace: WorkspaceId): void {
    const key = keyOf(context, request, request.name);
    if (key) this.#found.set(key, workspace);
  }

  /** The workspace of a list or a watch that selects the name of an object that was found. */
  workspaceOf(context: ViewContext, request: ApiRequest): WorkspaceId | undefined {
    if (!context.headers[sessionHeader] || (request.verb !== 'list' && request.verb !== 'watch')) return undefined;
    const terms = parseFieldSelector(request.query.get('fieldSelector') ?? '');
    const key = keyOf(context, request, terms.find(({ field, equal }) => field === 'metadata.name' && equal)?.value);
    return key && this.#found.get(key);
  }
}

/** kubectl sends a random id that stays the same for one run. */
const sessionHeader = 'kubectl-session';

function keyOf({ headers, virtualWorkspace }: ViewContext, request: ApiRequest, name?: string): string | undefined {
  const session = headers[sessionHeader];
  const { group, resource, namespace } = request;
  if (!session || name === undefined) return undefined;
  return fingerprint(
    JSON.stringify([callerKey(virtualWorkspace.caller), session, group, resource, namespace, name]),
    18,
  );
}
