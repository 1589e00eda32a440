/**
 * Serves an export's slice or a lifecycle's WorkspaceType on the wildcard, with the gateway as its only URL. A client
 * written for kcp follows that URL, so it stays on the gateway and reads all shards as one.
 */
import { derive } from '../lib/async/live.ts';
import { forbidden } from '../lib/kube/errors.ts';
import { type Item, metaText } from '../lib/kube/item.ts';
import { type ApiRequest, resourceName, sameResource } from '../lib/kube/resource.ts';
import { parseFieldSelector } from '../lib/kube/selectors.ts';
import { memoize } from '../lib/memo.ts';
import { readVerbs } from '../workspaces/grants/grant.ts';
import { mappedSource } from '../workspaces/sources/mapped-source.ts';
import { type Source, sourceKey } from '../workspaces/sources/source.ts';
import { formatEndpoint } from '../workspaces/virtual/address.ts';
import type { EndpointObjectClient } from '../workspaces/virtual-workspace-client.ts';
import { type CollectionPlan, objectPlan, type View, type ViewContext } from './view.ts';
import { clusterHeader, wildcardView } from './wildcard-view.ts';

/** The view for a request that reads that object. It gives none for any other request. */
export function endpointObjectView(
  { address, headers, virtualWorkspace }: ViewContext,
  request: ApiRequest,
  gatewayUrl: () => string,
): View | undefined {
  // The group is checked first because every request comes here.
  const own = address.view?.type === 'wildcard' && request.group.endsWith('.kcp.io') && virtualWorkspace.endpointObject;
  if (!own || !sameResource(request, own.kind) || request.version !== own.kind.version) return undefined;
  if (!readVerbs.includes(request.verb) || request.subresource || request.namespace !== undefined) return undefined;
  if (headers[clusterHeader] !== undefined) return undefined;

  const name = request.name ?? selectedName(request);
  const isOwn = name !== undefined && own.names.value.includes(name);
  // Members can have objects of this kind too, under a claim or a lifecycle's grant.
  const isForMembers = !isOwn && virtualWorkspace.offers(request);
  if (isForMembers && request.verb === 'get') return undefined;
  if (name !== undefined && !isOwn && !isForMembers) {
    throw forbidden(
      `${resourceName(request)} ${JSON.stringify(name)} is not this virtual workspace's own. ${own.hint}`,
    );
  }

  const url = gatewayUrl() + formatEndpoint(virtualWorkspace.endpoint);
  const translateOut = (item: Item): Item => withUrl(own, item, url);
  return {
    // Also a token for one workspace has two sources here. Its scope leaves out the other members.
    coverage: () => (isForMembers ? { members: true, home: false, withMembersApi: true } : { one: own.client }),
    resolveObject: async () => ({ ...objectPlan(request, own.client), translateOut }),
    resolveCollection: async (context) =>
      isForMembers
        ? besideMembers(context, await wildcardView.resolveCollection(context, { request }), own, translateOut)
        : { type: 'collection', request, kind: own.kind, coverage: context.coverage, translateOut },
  };
}

const selectedName = ({ query }: ApiRequest): string | undefined =>
  parseFieldSelector(query.get('fieldSelector') ?? '').find(({ field, equal }) => field === 'metadata.name' && equal)
    ?.value;

/** Adds the object to a list or a watch of all members' objects of its kind. */
function besideMembers(
  { virtualWorkspace }: ViewContext,
  plan: CollectionPlan,
  own: EndpointObjectClient,
  translateOut: (item: Item) => Item,
): CollectionPlan {
  // The object's workspace may be a member too, whose source has it or not as the grant changes.
  const withoutOwn = memoize((member: Source) =>
    mappedSource(member, (item) => (isOwnItem(own, item) ? undefined : item)),
  );
  return {
    ...plan,
    sources(query) {
      const inWorkspace = own.client.source(query);
      const source = mappedSource(inWorkspace, translateOut, sourceKey(`endpoint object\n${inWorkspace.key}`));
      return derive(virtualWorkspace.sources(query, plan.coverage), (members) => [source, ...members.map(withoutOwn)]);
    },
  };
}

const isOwnItem = ({ client, names }: EndpointObjectClient, { workspace, object }: Item): boolean =>
  workspace === client.id && names.value.includes(metaText(object, 'name') ?? '');

function withUrl(own: EndpointObjectClient, item: Item, url: string): Item {
  const object = item.object.copy();
  // The keys of kcp's managed fields are the shards' URLs.
  object.get('metadata')?.remove('managedFields');
  // A client may have asked for metadata only.
  if (object.get('kind')?.text() === own.kind.kind || object.get('spec')) {
    const status = object.ensure('status');
    for (const [field, value] of Object.entries(own.statusWith(url))) status.set(field, value);
  }
  return { ...item, object };
}
