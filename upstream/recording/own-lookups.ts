/**
 * Answers the reads that the gateway makes for its own checks, such as of a new object's owner, where a capture lacks
 * them. Which checks are made depends on the release and on what it has cached, and is no part of a controller's contract.
 */
import { notFound } from '../../lib/kube/errors.ts';
import { type ApiRequest, sameResource } from '../../lib/kube/resource.ts';
import { type Labels, matchesLabels, parseFieldSelector, parseLabelSelector } from '../../lib/kube/selectors.ts';
import type { InterceptedRequest } from '../server.ts';
import { at, isSuccess, jsonResponse, type RecordedResponse, textAt } from './capture.ts';
import type { Matcher } from './matcher.ts';
import type { Signature } from './signature.ts';
import { placeOf } from './target.ts';

const metadataOnly = { apiVersion: 'meta.k8s.io/v1', kind: 'PartialObjectMetadata' };

/** A client's own requests go upstream with its User-Agent. */
export const mayBeGatewaysOwn = ({ request }: InterceptedRequest): boolean => !request.headers?.['user-agent'];

/** The gateway looks up metadata, and reads a whole object only before it writes to it. */
export function answerOwnLookup(signature: Signature, matcher: Matcher): RecordedResponse | undefined {
  const { target, object, form } = signature;
  if (!target || signature.role !== 'read' || target.subresource) return undefined;
  if (form !== metadataOnly.kind) return form ? undefined : currentObject(signature, matcher);
  if (!object) return metadataList(signature, target, matcher);

  const history = matcher.histories.find(object.key);
  const state = history && matcher.shown(history);
  if (state && !state.deleted) return jsonResponse(200, { ...metadataOnly, metadata: state.metadata });
  return mayCallAbsent(target, object.name, matcher) ? absent(target, object.name) : undefined;
}

/** An object that the capture writes to, as the replay last showed it. */
export function currentObject(signature: Signature, matcher: Matcher): RecordedResponse | undefined {
  const { target, object, form } = signature;
  if (target?.verb !== 'get' || target.subresource || form || !object) return undefined;
  const shown = matcher.progressOf(signature)?.shown;
  if (shown?.deleted) return absent(target, object.name);
  return shown?.object === undefined ? undefined : jsonResponse(200, shown.object);
}

const absent = (target: ApiRequest, name: string): RecordedResponse => jsonResponse(404, notFound(target, name).status);

function metadataList({ resourceUrl }: Signature, target: ApiRequest, matcher: Matcher): RecordedResponse | undefined {
  const { workspace } = placeOf(resourceUrl, target, { name: '' });
  const { origin } = new URL(resourceUrl);
  const labels = parseLabelSelector(target.query.get('labelSelector') ?? '');
  const fields = parseFieldSelector(target.query.get('fieldSelector') ?? '');
  const isSelected = (metadata: unknown): boolean =>
    matchesLabels(labels, (at(metadata, 'labels') ?? {}) as Labels) &&
    fields.every(({ field, equal, value }) => (textAt({ metadata }, ...field.split('.')) === value) === equal);

  const states = matcher.histories.all
    .filter(({ place }) => sameResource(place, target) && (!target.namespace || place.namespace === target.namespace))
    .filter(({ place, origins }) => (workspace === undefined ? origins.has(origin) : place.workspace === workspace))
    .flatMap((history) => matcher.shown(history) ?? []);
  const items = states.filter(({ deleted, metadata }) => !deleted && isSelected(metadata));
  const name = fields.find(({ field, equal }) => field === 'metadata.name' && equal)?.value;
  if (items.length === 0 && name !== undefined && !mayCallAbsent(target, name, matcher)) return undefined;
  return jsonResponse(200, {
    ...metadataOnly,
    kind: `${metadataOnly.kind}List`,
    metadata: {
      resourceVersion: String(states.reduce((newest, { version }) => (version > newest ? version : newest), 1n)),
    },
    items: items.map(({ metadata }) => ({ ...metadataOnly, metadata })),
  });
}

/**
 * True if the capture lists that resource, or a recorded write refers to the name. Any other name is the controller's
 * own new idea, and a 404 would hide that it asks for something else.
 */
const mayCallAbsent = (target: ApiRequest, name: string, { entries }: Matcher): boolean =>
  entries.some(({ signature, request, response }) =>
    signature.role === 'write'
      ? request.body?.includes(JSON.stringify(name))
      : signature.target?.verb === 'list' && sameResource(signature.target, target) && isSuccess(response),
  );
