/** Works out where the request that a review asks about would go. */
import { isLease, isReview, sameResource } from '../../lib/kube/resource.ts';
import { discover } from '../../workspaces/discovery/served-kinds.ts';
import { readVerbs } from '../../workspaces/grants/grant.ts';
import type { WorkspaceClient } from '../../workspaces/workspace-client.ts';
import { withoutAlias } from '../flat/aliases.ts';
import { parseFlatName } from '../flat/names.ts';
import { isServedFrom, placementOf } from '../flat/placement.ts';
import type { FlatScope } from '../flat/scope.ts';
import type { ViewContext } from '../view.ts';

/** A review's `resourceAttributes`. */
export interface Action {
  verb: string;
  group: string;
  resource: string;
  version?: string;
  subresource?: string;
  namespace?: string;
  name?: string;
}

export interface Destination {
  workspace: WorkspaceClient;
  /** In that workspace's own names. */
  action: Action;
}

export interface Destinations {
  destinations: Destination[];
  /** The request covers whichever workspaces are members, and names none. */
  spansMembers?: boolean;
  /** It stands for one request to each destination, and not for one that any of them can satisfy. */
  needsAll?: boolean;
}

export const isCollection = ({ verb }: Action): boolean => verb === 'list' || verb === 'watch';

/** `scope` is given on the flat view. */
export async function destinationsOf(
  context: ViewContext,
  asked: Action,
  scope: FlatScope | undefined,
): Promise<Destinations> {
  const { virtualWorkspace, coverage, signal } = context;
  const { home, endpointObject: own } = virtualWorkspace;
  const isOwnKind = own && coverage.withMembersApi && !scope && sameResource(asked, own.kind);
  if (isOwnKind && readVerbs.includes(asked.verb) && (!asked.name || own.names.value.includes(asked.name)))
    return { destinations: [{ workspace: own.client, action: { ...asked, namespace: undefined } }] };
  if (coverage.one) return { destinations: [{ workspace: coverage.one, action: asked }] };

  const { kinds } = await discover(virtualWorkspace, coverage, undefined, signal);
  const namespaced = kinds.find((kind) => sameResource(kind, asked))?.namespaced ?? true;
  // kubectl gives its default namespace for a cluster-scoped resource too.
  const action = namespaced ? asked : { ...asked, namespace: undefined };
  const members = virtualWorkspace.members().map((member) => virtualWorkspace.clientOf(member));
  const each = (workspaces: WorkspaceClient[]): Destination[] =>
    thoseThatServe(workspaces, action).map((workspace) => ({ workspace, action }));
  if (!scope) {
    const isForHome = !isCollection(action) && (isLease(action) || isReview(action));
    return { destinations: each(isForHome ? [home] : members), spansMembers: !isForHome };
  }

  const resource = { ...action, namespaced };
  const placement = placementOf(resource, scope);
  const field = namespaced ? 'namespace' : 'name';
  const flatName = action[field];
  if (flatName === undefined) {
    const others = members.filter(({ id }) => id !== home.id);
    const workspaces = { home: [home], members, both: [home, ...others] }[placement];
    const needsAll = namespaced && !isCollection(action);
    return { destinations: each(workspaces), spansMembers: placement !== 'home', needsAll };
  }
  const located = parseFlatName(withoutAlias(flatName, scope), home.id);
  const isInHome = located.workspace === home.id && placement !== 'members';
  const workspace = isInHome ? home : members.find(({ id }) => id === located.workspace);
  const isServed = workspace && isServedFrom(workspace.id, resource, scope);
  return { destinations: isServed ? [{ workspace, action: { ...action, [field]: located.name } }] : [] };
}

/** A right in a workspace that lacks the resource is of no use. If all lack it, it may be a made-up one, or `*`. */
function thoseThatServe(workspaces: WorkspaceClient[], action: Action): WorkspaceClient[] {
  const serving = workspaces.filter(({ discoveryCache }) =>
    discoveryCache.kinds.some((kind) => sameResource(kind, action)),
  );
  return serving.length > 0 && isCollection(action) ? serving : workspaces;
}
