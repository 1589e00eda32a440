/** Reads an API server's discovery documents, in both forms. */
import { LRUCache } from 'lru-cache';
import { byText } from './kind-order.ts';
import type { Kind } from './kinds.ts';
import type { GroupVersion } from './resource.ts';

export interface LegacyResource {
  name: string;
  singularName?: string;
  namespaced: boolean;
  group?: string;
  version?: string;
  kind: string;
  verbs?: readonly string[] | null;
  shortNames?: readonly string[];
  categories?: readonly string[];
}

type ResponseKind = { group?: string; version?: string; kind?: string };

export interface AggregatedResource {
  resource: string;
  responseKind?: ResponseKind;
  scope: string;
  singularResource?: string;
  verbs?: readonly string[] | null;
  shortNames?: readonly string[];
  categories?: readonly string[];
  subresources?: { subresource: string; responseKind?: ResponseKind; verbs?: readonly string[] | null }[];
}

/** `/api` or `/apis`, in any of their forms. */
export interface RootDocument {
  versions?: string[];
  groups?: { name: string; versions: { version: string }[]; preferredVersion?: { version: string } }[] | null;
  items?: {
    metadata?: { name?: string };
    versions?: { version: string; resources?: AggregatedResource[]; freshness?: string }[];
  }[];
}

/** The group versions that a root names, in its order. `kinds` is missing where only the group version's own document can tell. */
export function readRoot({ versions, groups, items }: RootDocument): (GroupVersion & { kinds?: Kind[] })[] {
  return [
    ...(versions ?? []).map((version) => ({ group: '', version })),
    ...(groups ?? []).flatMap(({ name, versions, preferredVersion }) => {
      const rank = ({ version }: { version: string }): number => Number(version !== preferredVersion?.version);
      return versions.toSorted((a, b) => rank(a) - rank(b)).map(({ version }) => ({ group: name, version }));
    }),
    ...(items ?? []).flatMap(({ metadata, versions = [] }) =>
      versions.map(({ version, resources = [], freshness }) => {
        const groupVersion = { group: metadata?.name ?? '', version };
        return freshness === 'Stale'
          ? groupVersion
          : { ...groupVersion, kinds: readLegacy(groupVersion, resources.flatMap(toLegacy)) };
      }),
    ),
  ];
}

function toLegacy({
  resource,
  responseKind,
  scope,
  singularResource,
  subresources = [],
  ...rest
}: AggregatedResource): LegacyResource[] {
  const namespaced = scope === 'Namespaced';
  return [
    { ...rest, name: resource, singularName: singularResource, namespaced, kind: responseKind?.kind ?? '' },
    ...subresources.map((sub) => ({
      kind: '',
      ...sub.responseKind,
      name: `${resource}/${sub.subresource}`,
      namespaced,
      verbs: sub.verbs,
    })),
  ];
}

const known = new LRUCache<string, Kind>({ maxSize: 4 * 2 ** 20, sizeCalculation: (_kind, text) => text.length });

/**
 * Returns one object for equal kinds. Members mostly serve the same ones, which are then stored once and compared by
 * identity.
 */
function interned(kind: Kind): Kind {
  const text = JSON.stringify(kind);
  if (!known.has(text)) known.set(text, kind);
  return known.get(text) ?? kind;
}

export function readLegacy({ group, version }: GroupVersion, listed: readonly LegacyResource[]): Kind[] {
  // kcp lists some entries twice, and kube-apiserver lists custom resources in a new order each time.
  const resources = [...new Map(listed.map((entry) => [entry.name, entry])).values()];
  return resources
    .filter(({ name, kind }) => kind && !name.includes('/'))
    .sort((a, b) => byText(a.name, b.name))
    .map(({ name, kind, singularName, namespaced, verbs, shortNames, categories }) =>
      interned({
        group,
        version,
        resource: name,
        kind,
        singular: singularName || kind.toLowerCase(),
        namespaced,
        verbs: verbs ?? [],
        shortNames,
        categories,
        subresources: resources
          .filter((entry) => entry.name.startsWith(`${name}/`))
          .map((entry) => ({
            name: entry.name.slice(name.length + 1),
            verbs: entry.verbs ?? [],
            responseKind: entry.version
              ? { group: entry.group ?? '', version: entry.version, kind: entry.kind }
              : { group, version, kind: entry.kind },
          })),
      }),
    );
}
