/** What the parts of a copy's view share. */
import { derive } from '../../lib/async/live.ts';
import { openBody } from '../../lib/kube/body.ts';
import { notServed } from '../../lib/kube/errors.ts';
import type { Item } from '../../lib/kube/item.ts';
import { type ApiRequest, pathOf } from '../../lib/kube/resource.ts';
import { metadata, objectMeta } from '../../lib/kube/struct.ts';
import { lookUp } from '../../workspaces/discovery/served-kinds.ts';
import { mappedSource } from '../../workspaces/sources/mapped-source.ts';
import { type ListQuery, type Source, sourceKey } from '../../workspaces/sources/source.ts';
import type { WorkspaceClient } from '../../workspaces/workspace-client.ts';
import type { CollectionPlan, ViewContext } from '../view.ts';

export interface Copy {
  context: ViewContext;
  member: WorkspaceClient;
  home: WorkspaceClient;
  homeNamespaces: readonly string[];
}

export function copyOf(context: ViewContext): Copy {
  const { home, caller } = context.virtualWorkspace;
  const member = context.coverage.one as WorkspaceClient;
  return { context, member, home, homeNamespaces: caller.scope.homeNamespaces ?? [] };
}

export const isHomeNamespace = ({ homeNamespaces }: Copy, namespace: string | undefined): boolean =>
  namespace !== undefined && homeNamespaces.includes(namespace);

/** Whether a request for this namespace, or for all, takes in a home namespace. */
export const reachesHomeNamespace = (copy: Copy, { namespace }: ApiRequest): boolean =>
  namespace === undefined ? copy.homeNamespaces.length > 0 : isHomeNamespace(copy, namespace);

/** The name of a request's object. A create has it in its body, if at all. */
export const nameOf = (request: ApiRequest): string | undefined =>
  request.name ?? (openBody(request)?.object?.child(metadata)?.text(objectMeta.name) || undefined);

/** Plans a list or a watch of a source in home and, with `showsOfMember`, of the member's objects that pass it. */
export async function collectionWithHome(
  { context, member }: Copy,
  request: ApiRequest,
  inHome: (query: ListQuery) => Source,
  showsOfMember?: (item: Item) => boolean,
): Promise<CollectionPlan> {
  const { virtualWorkspace, coverage, signal } = context;
  const kind = await lookUp(virtualWorkspace, coverage, request, signal);
  if (!kind) throw notServed(pathOf(request));
  return {
    type: 'collection',
    request,
    kind,
    coverage,
    translateOut: (item) => item,
    sources(query) {
      const source = inHome(query);
      // Home may be the member too, and no two sources may have one key.
      const ofHome = mappedSource(source, (item) => item, sourceKey(`home\n${source.key}`));
      const ofMember = showsOfMember
        ? [mappedSource(member.source(query), (item) => (showsOfMember(item) ? item : undefined))]
        : [];
      const both = [ofHome, ...ofMember];
      return derive(member.isMember, (isMember) => (isMember ? both : []));
    },
  };
}
