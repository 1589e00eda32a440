/** Takes a request's body, or an object, apart into the single values that a replay compares. */
import { mediaTypes } from '../../lib/kube/body.ts';
import { clusterAnnotation } from '../../lib/kube/item.ts';
import type { ApiRequest } from '../../lib/kube/resource.ts';
import { isRecord, parseJson, type RecordedRequest, textAt } from './capture.ts';
import { withFieldNames } from './protobuf-names.ts';

export type FieldPath = readonly (string | number)[];

/** A scalar, an empty list or an empty map. */
export interface Field {
  /** Where it is in the body. */
  path: FieldPath;
  /** Where it goes in the object. Only in a JSON patch is that another place. */
  objectPath: FieldPath;
  value: unknown;
}

const timestamp = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)/g;
/** These depend on when the writer last read the object, so they are not compared. */
const uncompared = /^\.(metadata\.(resourceVersion|managedFields)|preconditions\.resourceVersion)$/;

/** `.spec.ports[0].name` */
export const formatPath = (path: FieldPath): string =>
  path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${key}`)).join('');

/** A value as it is compared and shown. All times are equal. */
export const formatValue = (value: unknown): string => JSON.stringify(value).replace(timestamp, '<time>');

export function bodyOf({ headers, body }: RecordedRequest, target: ApiRequest | undefined): unknown {
  const value = parseJson(body) ?? body;
  return target && headers['content-type']?.startsWith(mediaTypes.protobuf) ? withFieldNames(value, target) : value;
}

export function fieldsOf(body: unknown): Field[] {
  return body === undefined
    ? []
    : Array.from(leaves(body, []), ([path, value]) => ({ path, objectPath: objectPathOf(body, path), value }));
}

/** An object's fields by path, without its type, which an item of a list may lack. */
export function contentOf(object: unknown): Map<string, string> {
  const fields = fieldsOf(object).filter(
    ({ path: [first], value }) => first !== 'kind' && first !== 'apiVersion' && value !== null,
  );
  return new Map(fields.map(({ path, value }) => [formatPath(path).slice(1), formatValue(value)]));
}

/** The names whose values differ between two sets of fields. */
export const differingNames = (a: ReadonlyMap<string, string>, b: ReadonlyMap<string, string>): string[] =>
  [...new Set([...a.keys(), ...b.keys()])].filter((name) => a.get(name) !== b.get(name));

function* leaves(value: unknown, path: FieldPath): Generator<[FieldPath, unknown]> {
  if (path.length === 2 && uncompared.test(formatPath(path))) return;
  if (Array.isArray(value) && value.length > 0) {
    for (const [index, item] of value.entries()) yield* leaves(item, [...path, index]);
  } else if (isRecord(value)) {
    const fields = withoutClusterAnnotation(value);
    const keys = Object.keys(fields).filter((key) => fields[key] !== undefined);
    if (keys.length === 0) yield [path, {}];
    for (const key of keys.sort()) yield* leaves(fields[key], [...path, key]);
  } else yield [path, value];
}

/** The gateway strips that annotation from writes. Some captures hold it, or the empty map that it left behind. */
function withoutClusterAnnotation(fields: Record<string, unknown>): Record<string, unknown> {
  if (!isRecord(fields.annotations)) return fields;
  const others = Object.entries(fields.annotations).filter(([key]) => key !== clusterAnnotation);
  return { ...fields, annotations: others.length > 0 ? Object.fromEntries(others) : undefined };
}

function objectPathOf(body: unknown, path: FieldPath): FieldPath {
  const [index, member, ...inside] = path;
  const pointer = typeof index === 'number' && member === 'value' ? textAt(body, index, 'path') : undefined;
  if (pointer === undefined) return path;
  const keys = pointer.split('/').slice(1);
  return [...keys.map((key) => (/^\d+$/.test(key) ? Number(key) : unescaped(key))), ...inside];
}

const unescaped = (key: string): string => key.replaceAll('~1', '/').replaceAll('~0', '~');
