/** Applies a query's namespace and selectors to the watch cache, as the API server would. */
import type { ReadonlyJson } from '../../../lib/codec/json.ts';
import { type Change, type Item, labelsOf } from '../../../lib/kube/item.ts';
import { resourceName } from '../../../lib/kube/resource.ts';
import {
  type FieldRequirement,
  isWritable,
  type LabelRequirement,
  matchesLabels,
  parseLabelSelector,
} from '../../../lib/kube/selectors.ts';
import type { ListQuery } from '../source.ts';
import type { Revision } from './history.ts';
import type { StoredObject } from './stored-object.ts';
import { topicOf } from './waiters.ts';

const reference = ['kind', 'namespace', 'name', 'uid', 'apiVersion', 'resourceVersion', 'fieldPath'];

/** The selectable fields that are simply the string at that path. Only the API server knows what the others mean. */
const stringFields = new Map<string, readonly string[]>([
  ['pods', ['spec.nodeName', 'spec.restartPolicy', 'spec.schedulerName', 'spec.serviceAccountName', 'status.phase']],
  ['events', [...reference.map((field) => `involvedObject.${field}`), 'reason', 'type']],
  ['secrets', ['type']],
  ['namespaces', ['status.phase']],
  ['certificatesigningrequests.certificates.k8s.io', ['spec.signerName']],
]);

export class Selection {
  /** What its readers wait for. That covers every object that it can select. */
  readonly topic: string;
  /** Set if it selects nothing outside this one. */
  readonly namespace: string | undefined;
  readonly #names: readonly FieldRequirement[];
  readonly #fields: readonly FieldRequirement[];
  readonly #labels: readonly LabelRequirement[];
  readonly #keep: ((item: Item) => boolean) | undefined;

  /** Undefined for a query that only the API server can answer, or refuse in its own words. */
  static of(query: ListQuery, keep?: (item: Item) => boolean, keptNamespace?: string): Selection | undefined {
    const { kind, form, namespace, fields, labelSelector } = query;
    const nameFields = kind.namespaced ? ['metadata.name', 'metadata.namespace'] : ['metadata.name'];
    const names = fields.filter(({ field }) => nameFields.includes(field));
    const others = fields.filter((term) => !names.includes(term));
    const known = form.as === 'object' ? stringFields.get(resourceName(kind)) : undefined;
    const labels = parseLabelSelector(labelSelector);
    if (form.as === 'Table' || (namespace !== undefined && !kind.namespaced)) return undefined;
    if (!others.every(({ field }) => known?.includes(field)) || !labels.every(isWritable)) return undefined;
    const inNamespace = [namespace, keptNamespace]
      .filter((value) => value !== undefined)
      .map((value) => ({ field: 'metadata.namespace', equal: true, value }));
    return new Selection(names.concat(inNamespace), others, labels, keep);
  }

  private constructor(
    names: readonly FieldRequirement[],
    fields: readonly FieldRequirement[],
    labels: readonly LabelRequirement[],
    keep: ((item: Item) => boolean) | undefined,
  ) {
    const only = (name: string): string | undefined => names.find(({ field, equal }) => equal && field === name)?.value;
    this.namespace = only('metadata.namespace');
    this.topic = topicOf(this.namespace, only('metadata.name'));
    this.#names = names;
    this.#fields = fields;
    this.#labels = labels;
    this.#keep = keep;
  }

  selects(stored: StoredObject): boolean {
    return this.#covers(stored) && this.#matches(stored);
  }

  /** Adds the events that a watch gets to `changes`. An object that enters or leaves the selection is added or deleted. */
  changes(revisions: readonly Revision[], changes: Change[] = []): Change[] {
    for (const { before, after, object } of revisions) {
      if (!this.#covers(object)) continue;
      const was = before !== undefined && this.#matches(before);
      const is = after !== undefined && this.#matches(after);
      if (is) changes.push({ type: was ? 'MODIFIED' : 'ADDED', item: object, before: was ? before : undefined });
      else if (was) changes.push({ type: 'DELETED', item: after ? atVersion(before, after.version) : object });
    }
    return changes;
  }

  /** Tests only what an object cannot change. */
  #covers(stored: StoredObject): boolean {
    for (const { field, equal, value } of this.#names)
      if (((field === 'metadata.name' ? stored.name : stored.namespace) === value) !== equal) return false;
    return this.#keep?.(stored) ?? true;
  }

  #matches({ object }: Item): boolean {
    for (const { field, equal, value } of this.#fields) if ((textAt(object, field) === value) !== equal) return false;
    return this.#labels.length === 0 || matchesLabels(this.#labels, labelsOf(object));
  }
}

const textAt = (object: ReadonlyJson, path: string): string =>
  path
    .split('.')
    .reduce<ReadonlyJson | undefined>((node, key) => node?.get(key), object)
    ?.text() ?? '';

/** An object that leaves a selection is sent as it last matched, at the version of the change. */
function atVersion({ workspace, object }: Item, version: bigint): Item {
  const copy = object.copy();
  copy.ensure('metadata').set('resourceVersion', String(version));
  return { workspace, object: copy };
}
