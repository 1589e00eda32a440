/** Reduces a request to its signature: the parts that a replay compares, and how the request is replayed. */
import { mediaTypes } from '../../lib/kube/body.ts';
import { clusterAnnotation } from '../../lib/kube/item.ts';
import type { ApiRequest } from '../../lib/kube/resource.ts';
import { isRecord, parseJson, type RecordedRequest } from './capture.ts';
import { targetOf } from './target.ts';

/**
 * How a request is replayed.
 * - `read`, `write`: gets the recorded responses in order.
 * - `lookup`: cached by the gateway, so sent any number of times. Gets the response for the timeline's position.
 * - `probe`: a lookup that a replay may never send.
 * - `watch`: served from its collection's history.
 * - `lease-or-event`: differs in every run, so it is served from memory and never compared.
 */
export type RequestRole = 'read' | 'write' | 'lookup' | 'probe' | 'watch' | 'lease-or-event';

export interface Signature {
  role: RequestRole;
  target: ApiRequest | undefined;
  /** Origin and path. */
  resourceUrl: string;
  /** Every part of the request that is compared, by name. */
  terms: ReadonlyMap<string, string>;
  /** Equal for two requests exactly when their `terms` are. */
  key: string;
  /** The same for all lists and watches that select the same objects. */
  collection: string;
}

const timeoutParameters = ['timeout', 'timeoutSeconds', 'allowWatchBookmarks'];
const positionParameters = ['watch', 'limit', 'continue', 'resourceVersion', 'resourceVersionMatch'];
const timestamp = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)/g;
/** `resourceVersion` and `managedFields` depend on when the writer last read the object, so they are not compared. */
const ignoredFields = /^body(\.metadata\.(resourceVersion|managedFields)|\.preconditions\.resourceVersion)$/;
const protobufMetadata = 'body.1[0]';
const protobufAnnotations = 12;
const ignoredProtobufFields = /^body\.1\[0\]\.(6|17)$/;

export function signatureOf(request: RecordedRequest): Signature {
  const { method, headers, body } = request;
  const url = new URL(request.url);
  const resourceUrl = url.origin + url.pathname;
  url.searchParams.sort();
  const query = [...new Set(url.searchParams.keys())]
    .filter((name) => !timeoutParameters.includes(name))
    .map((name): [string, string] => [`?${name}`, url.searchParams.getAll(name).join()]);
  // A list asks for PartialObjectMetadataList, and its watch for PartialObjectMetadata.
  const form = /(?<=;as=)(Table|PartialObjectMetadata)|proto-openapi/.exec(headers.accept ?? '')?.[0] ?? '';
  const address: [string, string][] = [
    ['method', method],
    ['URL', resourceUrl],
    ...query,
    ['form', form],
    ['user', headers['impersonate-user'] ?? ''],
  ];
  const given = address.filter(([, value]) => value !== '');
  const ignored = headers['content-type']?.startsWith(mediaTypes.protobuf) ? ignoredProtobufFields : ignoredFields;
  const terms = new Map([...given, ...(body === undefined ? [] : leaves(parseJson(body) ?? body, 'body', ignored))]);
  const target = targetOf(request);
  return {
    role: roleOf(url, target),
    target,
    resourceUrl,
    terms,
    key: JSON.stringify([...terms]),
    collection: JSON.stringify(given.filter(([name]) => !positionParameters.includes(name.slice(1)))),
  };
}

function* leaves(value: unknown, path: string, ignored: RegExp): Generator<[string, string]> {
  if (ignored.test(path)) return;
  if (Array.isArray(value) && value.length > 0) {
    for (const [index, item] of value.entries()) yield* leaves(item, `${path}[${index}]`, ignored);
  } else if (isRecord(value)) {
    const fields = withoutClusterAnnotation(value, path);
    const keys = Object.keys(fields).filter((key) => fields[key] !== undefined);
    if (keys.length === 0) yield [path, '{}'];
    for (const key of keys.sort()) yield* leaves(fields[key], `${path}.${key}`, ignored);
  } else yield [path, JSON.stringify(value).replace(timestamp, '<time>')];
}

/** The gateway strips that annotation from writes. Some captures hold it, or the empty map that it left behind. */
function withoutClusterAnnotation(fields: Record<string, unknown>, path: string): Record<string, unknown> {
  const { annotations, [protobufAnnotations]: entries } = fields;
  if (isRecord(annotations)) {
    const others = Object.entries(annotations).filter(([key]) => key !== clusterAnnotation);
    return { ...fields, annotations: others.length > 0 ? Object.fromEntries(others) : undefined };
  }
  if (path !== protobufMetadata || !Array.isArray(entries)) return fields;
  const others = entries.filter((entry: unknown) => !isRecord(entry) || String(entry[1]) !== clusterAnnotation);
  return { ...fields, [protobufAnnotations]: others.length > 0 ? others : undefined };
}

function roleOf({ pathname, searchParams }: URL, target: ApiRequest | undefined): RequestRole {
  if (!target) return pathname.endsWith('/readyz') ? 'probe' : 'lookup';
  const { verb, group, resource } = target;
  if (verb === 'watch') return 'watch';
  if (verb === 'list') return searchParams.get('limit') === '1' && !hasPosition(searchParams) ? 'probe' : 'read';
  if (['coordination.k8s.io/leases', '/events', 'events.k8s.io/events'].includes(`${group}/${resource}`))
    return 'lease-or-event';
  if (group === 'authorization.k8s.io' || group === 'authentication.k8s.io') return 'lookup';
  if (verb !== 'get') return 'write';
  // This is how the gateway finds a workspace's id.
  return resource === 'logicalclusters' && !pathname.includes('/services/') ? 'lookup' : 'read';
}

const hasPosition = (query: URLSearchParams): boolean => Boolean(query.get('continue') || query.get('resourceVersion'));
