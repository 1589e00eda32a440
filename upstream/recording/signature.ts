/** Reduces a request to its signature: the parts that a replay compares, and how the request is replayed. */
import { type ApiRequest, resourceName } from '../../lib/kube/resource.ts';
import { bodyOf, type Field, fieldsOf, formatPath, formatValue } from './body-fields.ts';
import { type RecordedRequest, textAt } from './capture.ts';
import type { IgnoreRule } from './rules.ts';
import { objectKey, type ObjectPlace, placeOf, targetOf } from './target.ts';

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
  /** Set if the request asks for a Table, metadata alone, aggregated discovery, or for OpenAPI in protobuf. */
  form: string | undefined;
  /** The parsed body. */
  body: unknown;
  /** The one object that the request is about, with its `objectKey`. A generated name is not known yet. */
  object: (ObjectPlace & { key: string }) | undefined;
  /** What the rules took out of `terms`, by where it was: whole fields, and names or parts of strings. */
  ignored: { fields: Map<string, Field>; texts: Map<string, string> };
}

const timeoutParameters = ['timeout', 'timeoutSeconds', 'allowWatchBookmarks'];
const positionParameters = ['watch', 'limit', 'continue', 'resourceVersion', 'resourceVersionMatch'];
const placeholder = '<ignored>';

export function signatureOf(request: RecordedRequest, allRules: readonly IgnoreRule[] = []): Signature {
  const { method, headers } = request;
  const url = new URL(request.url);
  const resourceUrl = url.origin + url.pathname;
  const target = targetOf(request);
  const rules = allRules.filter(
    ({ resource }) => target && (!resource || resource === target.resource || resource === resourceName(target)),
  );
  const ignored: Signature['ignored'] = { fields: new Map(), texts: new Map() };
  const mask = (place: string, text: string): string => withoutPatterns(text, rules, place, ignored.texts);

  const body = bodyOf(request, target);
  const name = target?.name ?? (target?.verb === 'create' ? textAt(body, 'metadata', 'name') : undefined);
  let path = url.pathname;
  if (name && ignoresField(rules, '.metadata.name')) {
    ignored.texts.set('name', name);
    const start = target?.name ? path.lastIndexOf(`/${target.resource}/`) : path.length;
    path = path.slice(0, start) + path.slice(start).replace(/^(\/[^/]+\/)[^/]+/, `$1${placeholder}`);
  }

  url.searchParams.sort();
  const query = [...new Set(url.searchParams.keys())]
    .filter((key) => !timeoutParameters.includes(key))
    .map((key): [string, string] => [`?${key}`, mask(`?${key}`, url.searchParams.getAll(key).join())]);
  // A list asks for PartialObjectMetadataList, and its watch for PartialObjectMetadata.
  const form = /(?<=;as=)(Table|PartialObjectMetadata|APIGroupDiscovery)|proto-openapi/.exec(headers.accept ?? '')?.[0];
  const address: [string, string][] = [
    ['method', method],
    ['URL', url.origin + mask('URL', path)],
    ...query,
    ['form', form ?? ''],
    ['user', headers['impersonate-user'] ?? ''],
  ];
  const given = address.filter(([, value]) => value !== '');

  const object = target && name ? placeOf(resourceUrl, target, { ...target, name }) : undefined;
  const terms = new Map(given);
  for (const field of fieldsOf(body)) {
    const place = `body${formatPath(field.path)}`;
    if (ignoresField(rules, formatPath(field.path), formatPath(field.objectPath))) ignored.fields.set(place, field);
    else terms.set(place, formatValue(typeof field.value === 'string' ? mask(place, field.value) : field.value));
  }
  return {
    role: roleOf(url, target),
    target,
    resourceUrl,
    terms,
    key: JSON.stringify([...terms]),
    collection: JSON.stringify(given.filter(([term]) => !positionParameters.includes(term.slice(1)))),
    form,
    body,
    object: object && { ...object, key: objectKey(object) },
    ignored,
  };
}

const ignoresField = (rules: readonly IgnoreRule[], ...paths: string[]): boolean =>
  rules.some(({ field }) => paths.some((path) => field?.test(path)));

/** Replaces each match of the rules' patterns with a placeholder, and adds it to `matches`. */
function withoutPatterns(
  text: string,
  rules: readonly IgnoreRule[],
  place: string,
  matches: Map<string, string>,
): string {
  let count = 0;
  const take = (match: string): string => {
    matches.set(`${place} ${count++}`, match);
    return placeholder;
  };
  return rules.reduce((rest, { pattern }) => (pattern ? rest.replace(pattern, take) : rest), text);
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
