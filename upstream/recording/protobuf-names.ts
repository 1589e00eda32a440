/** Names the fields of a recorded protobuf body that can be known without its kind's schema. */
import { type ApiRequest, resourceName } from '../../lib/kube/resource.ts';
import { at, isRecord } from './capture.ts';

/** Turns all values that a field has in a message into its JSON form. */
type Reader = (values: unknown[]) => unknown;
/** Names and readers, by field number. */
type Fields = Readonly<Record<string, [name: string, read: Reader]>>;

const single: Reader = ([value]) => value;
const list: Reader = (values) => values;
const map: Reader = (entries) => Object.fromEntries(entries.map((entry) => [at(entry, 1, 0), at(entry, 2, 0) ?? '']));
const message =
  (fields: Fields): Reader =>
  ([value]) =>
    named(value, fields);

const ownerReference: Fields = {
  1: ['kind', single],
  3: ['name', single],
  4: ['uid', single],
  5: ['apiVersion', single],
  6: ['controller', single],
  7: ['blockOwnerDeletion', single],
};

const objectMeta: Fields = {
  1: ['name', single],
  2: ['generateName', single],
  3: ['namespace', single],
  5: ['uid', single],
  6: ['resourceVersion', single],
  7: ['generation', single],
  8: ['creationTimestamp', single],
  9: ['deletionTimestamp', single],
  11: ['labels', map],
  12: ['annotations', map],
  13: ['ownerReferences', (owners) => owners.map((owner) => named(owner, ownerReference))],
  14: ['finalizers', list],
  17: ['managedFields', list],
};

const deleteOptions: Fields = {
  2: ['preconditions', message({ 1: ['uid', single], 2: ['resourceVersion', single] })],
};

const byResource: Readonly<Record<string, Fields>> = {
  configmaps: { 2: ['data', map], 3: ['binaryData', map] },
  secrets: { 2: ['data', map], 3: ['type', single], 4: ['stringData', map] },
};

/** A tree from `protobufTree`, with JSON names for metadata and for ConfigMaps' and Secrets' data. */
export function withFieldNames(tree: unknown, target: ApiRequest): unknown {
  if (target.method === 'DELETE') return named(tree, deleteOptions);
  return named(tree, { 1: ['metadata', message(objectMeta)], ...byResource[resourceName(target)] });
}

function named(tree: unknown, fields: Fields): unknown {
  if (!isRecord(tree)) return tree;
  const entries = Object.entries(tree).map(([number, values]) => {
    const [name, read] = fields[number] ?? [];
    return name && read && Array.isArray(values) ? [name, read(values)] : [number, values];
  });
  return Object.fromEntries(entries);
}
