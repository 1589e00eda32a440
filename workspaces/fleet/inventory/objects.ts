/** What the inventories in home have in common: following their objects, and naming and labelling the entries. */
import type { InventorySettings } from '../../../config/inventory.ts';
import { combine, derive, type Live } from '../../../lib/async/live.ts';
import type { KubeObject } from '../../../lib/kube/kcp-shapes.ts';
import type { GroupResource } from '../../../lib/kube/resource.ts';
import type { Labels } from '../../../lib/kube/selectors.ts';
import { informAs, type InformerState } from '../../../upstream/informer.ts';
import type { Upstream } from '../../../upstream/upstream.ts';
import type { Access, Entry, InventoryState } from './inventory.ts';

export interface Secret extends KubeObject {
  data?: Record<string, string>;
}

/** An inventory that is being read. */
export interface Reading {
  home: Upstream;
  settings: InventorySettings;
  signal: AbortSignal;
}

const age = ({ metadata }: KubeObject): string => `${metadata.creationTimestamp} ${metadata.name}`;

/** The objects in the inventory's namespace, oldest first, so that a new one cannot take another's id. */
function followObjects<T extends KubeObject>(
  { home, settings: { namespace }, signal }: Reading,
  resource: GroupResource & { version: string },
  { labelSelector, trim = (object) => object }: { labelSelector?: string; trim?: (object: T) => T },
): Live<InformerState<T>> {
  const location = { ...resource, namespace };
  return informAs<T, readonly T[]>(
    home,
    location,
    { labelSelector, signal },
    {
      // `kubectl apply` keeps a second copy of the content in an annotation.
      trim: (object) => trim({ ...object, metadata: { ...object.metadata, annotations: undefined } }),
      collect: (store) => store.all().sort((a, b) => (age(a) < age(b) ? -1 : 1)),
    },
  );
}

export const followSecrets = (
  reading: Reading,
  labelSelector: string,
  trim?: (secret: Secret) => Secret,
): Live<InformerState<Secret>> =>
  followObjects<Secret>(reading, { group: '', version: 'v1', resource: 'secrets' }, { labelSelector, trim });

/** Follows each version, since any may be the only one that is served, now or after an upgrade. The first with objects counts. */
export function followAnyVersion<T extends KubeObject>(
  reading: Reading,
  resource: GroupResource,
  versions: readonly string[],
  trim?: (object: T) => T,
): Live<InformerState<T>> {
  const informers = versions.map((version) => followObjects<T>(reading, { ...resource, version }, { trim }));
  return combine(informers, () => {
    const states = informers.map(({ value }) => value);
    return (
      states.find(({ objects, failure }) => objects?.length && !failure) ??
      states.find(({ objects, failure }) => failure ?? !objects) ?? { objects: [] }
    );
  });
}

export const asInventory = <T>(
  informed: Live<InformerState<T>>,
  entryOf: (object: T) => Entry | undefined,
): Live<InventoryState> =>
  derive(informed, ({ objects, failure }) =>
    failure ? { failure } : { entries: objects?.flatMap((object) => entryOf(object) ?? []) },
  );

export const subjectOf = (kind: string, { metadata }: KubeObject): string =>
  `${kind} ${metadata.namespace}/${metadata.name}`;

export function valueOf(secret: Secret, key: string): Buffer {
  const value = secret.data?.[key];
  if (!value) throw new Error(`${subjectOf('Secret', secret)} has no key "${key}".`);
  return Buffer.from(value, 'base64');
}

/** `ownerIsTenant` is what the format says about who may have written the labels. The config can overrule it. */
export function entryIn(
  { type, namespace, trustLabels }: InventorySettings,
  {
    name,
    labels = {},
    ownerIsTenant,
    lacksSome,
  }: { name: string; labels?: Labels; ownerIsTenant?: boolean; lacksSome?: boolean },
  access: Access,
): Entry {
  const isTrusted = trustLabels ?? !ownerIsTenant;
  const own = { all: labels, trusted: isTrusted ? labels : {}, isPartial: !isTrusted || lacksSome };
  return { key: `${type}/${namespace}/${name}`, name, labels: own, ...access };
}
