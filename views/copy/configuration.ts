/**
 * The ConfigMaps and Secrets of a copy's home namespaces. Those in home are shared by all copies, read-only, and hide the
 * member's of the same name. All others are the member's.
 */
import { pointerTo } from '../../lib/codec/json-patch.ts';
import type { JsonNode, ReadonlyJson } from '../../lib/codec/json.ts';
import { mediaTypeOf } from '../../lib/kube/accept.ts';
import { editBody } from '../../lib/kube/body.ts';
import { alreadyExists, forbidden, notFound, sharedConfiguration } from '../../lib/kube/errors.ts';
import { annotationOf, type Item, labelsOf, metaText } from '../../lib/kube/item.ts';
import { privateLabel } from '../../lib/kube/published.ts';
import { type ApiRequest, getRequest, resourceName } from '../../lib/kube/resource.ts';
import { parseFieldSelector } from '../../lib/kube/selectors.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { metadata, objectMeta } from '../../lib/kube/struct.ts';
import { mappedSource } from '../../workspaces/sources/mapped-source.ts';
import { Snapshot } from '../../workspaces/sources/merged-list.ts';
import type { ListQuery, Source } from '../../workspaces/sources/source.ts';
import { type CollectionPlan, type ObjectPlan, objectPlan } from '../view.ts';
import { collectionWithHome, type Copy, nameOf, reachesHomeNamespace } from './copy.ts';

const metadataOnly = { as: 'PartialObjectMetadata', version: 'v1' } as const;

export const isConfiguration = (copy: Copy, request: ApiRequest): boolean =>
  request.group === '' && ['configmaps', 'secrets'].includes(request.resource) && reachesHomeNamespace(copy, request);

/** Home's CA, its service accounts' tokens and Helm's records are in the namespace without anyone having put them there. */
function isShared(object: ReadonlyJson): boolean {
  const name = metaText(object, 'name') ?? '';
  return (
    !(privateLabel in labelsOf(object)) &&
    name !== 'kube-root-ca.crt' &&
    !name.startsWith('sh.helm.release.') &&
    annotationOf(object, 'kubernetes.io/service-account.name') === undefined
  );
}

export async function configurationObject(copy: Copy, request: ApiRequest): Promise<ObjectPlan> {
  const { member, home } = copy;
  const name = nameOf(request);
  if (name !== undefined && request.namespace !== undefined && (await isSharedName(copy, { ...request, name }))) {
    if (request.verb === 'create') throw alreadyExists(request, name);
    if (request.verb !== 'get') throw sharedConfiguration(request);
    const translateOut = (item: Item): Item => {
      if (!isShared(item.object)) throw notFound(request, name);
      return item;
    };
    return { ...objectPlan(request, home), translateOut };
  }
  // Operators take 404, and no other answer, to mean that an optional setting is not there.
  if (request.verb === 'get' && !member.allows(request)) throw notFound(request, name ?? '');
  return objectPlan(member.id === home.id ? keptPrivate(request) : request, member);
}

async function isSharedName({ home, context }: Copy, request: ApiRequest): Promise<boolean> {
  const get = { ...getRequest(request), headers: { accept: mediaTypeOf(metadataOnly, 'one') } };
  try {
    const { item } = await home.send(get, context.signal);
    return item !== undefined && isShared(item.object);
  } catch (error) {
    const hasOwnRbac = context.virtualWorkspace.caller.rights.of !== 'gateway';
    if (hasCode(error, 404) || (hasOwnRbac && hasCode(error, 403))) return false;
    throw error;
  }
}

/** When home is a member, its own copy writes where the other copies read. */
function keptPrivate(request: ApiRequest): ApiRequest {
  if (request.verb === 'deletecollection')
    throw forbidden(
      `home's copy deletes its ${resourceName(request)} one by one, since the shared ones are beside them`,
    );
  if (request.verb === 'delete') return request;
  return editBody(request, (body) => {
    if (body.format === 'json-patch') return keepLabelAfter(body.node);
    const meta = body.object.ensure(metadata);
    // In a strategic patch this directive would delete the private label with the others.
    if (meta.entries(objectMeta.labels).$patch === 'delete') meta.setEntry(objectMeta.labels, '$patch', 'replace');
    meta.setEntry(objectMeta.labels, privateLabel, 'true');
  });
}

const labelsPointer = '/metadata/labels';
const privatePointer = pointerTo(labelsPointer, privateLabel);

/** Ends a JSON patch that may drop the private label with an operation that sets it again. */
function keepLabelAfter(patch: JsonNode): void {
  let touchesLabels = false;
  for (const operation of patch.items()) {
    const [op, path, from] = ['op', 'path', 'from'].map((key) => operation.get(key)?.text());
    touchesLabels ||= [path, from].some((pointer) => /^(\/metadata(\/labels(\/.*)?)?)?$/s.test(pointer ?? '-'));
    if (op !== 'remove' || path !== labelsPointer) continue;
    operation.set('op', 'replace');
    operation.set('value', {});
  }
  if (touchesLabels) patch.push({ op: 'add', path: privatePointer, value: 'true' });
}

const keyOf = ({ object }: Item): string => `${metaText(object, 'namespace')}/${metaText(object, 'name')}`;

export async function configurationCollection(copy: Copy, request: ApiRequest): Promise<CollectionPlan> {
  const shared = new Set<string>();
  const inHome = (query: ListQuery): Source =>
    mappedSource(configurationSource(copy, query), (item, type) => {
      if (type === 'DELETED') shared.delete(keyOf(item));
      else shared.add(keyOf(item));
      return item;
    });
  if (!copy.member.allows(request)) return collectionWithHome(copy, request, inHome);

  const plan = await collectionWithHome(copy, request, inHome, (item) => !shared.has(keyOf(item)));
  // A later page or a watch does not read all of home's, and a label selector may match only the member's.
  const { signal } = copy.context;
  const fields = parseFieldSelector(request.query.get('fieldSelector') ?? '');
  const names = configurationSource(copy, {
    kind: plan.kind,
    verb: 'list',
    namespace: request.namespace,
    labelSelector: '',
    fields: fields.filter(({ field }) => field === 'metadata.name'),
    form: metadataOnly,
    wholeObjects: false,
    headers: {},
    heartbeatSeconds: 0,
  });
  const snapshot = await Snapshot.take([names], {}, signal).catch((error: unknown) =>
    hasCode(error, 403) ? undefined : Promise.reject(error),
  );
  for await (const page of snapshot?.pages(signal) ?? []) for (const item of page) shared.add(keyOf(item));
  return plan;
}

/** The label is selected upstream, so that an object which gets it leaves a watch as deleted. */
function configurationSource(copy: Copy, query: ListQuery): Source {
  const labelSelector = [`!${privateLabel}`, query.labelSelector].filter(Boolean).join(',');
  return mappedSource(copy.home.source({ ...query, labelSelector }), (item) =>
    isShared(item.object) ? item : undefined,
  );
}
