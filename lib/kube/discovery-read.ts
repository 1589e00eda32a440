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

/** What one server's discovery may hold. More would keep the event loop from everyone else. */
const limits = { kinds: 5000, 'group versions': 2000, 'resources and subresources': 20_000 };

/** Throws a `RangeError` if `count` is over the limit. */
export function withinLimit(what: keyof typeof limits, count: number): void {
  if (count > limits[what]) throw new RangeError(`it has more than ${limits[what]} ${what}`);
}

const sum = <T>(all: readonly T[], count: (each: T) => number): number =>
  all.reduce((total, each) => total + count(each), 0);

/** The group versions that a root names, in its order. `kinds` is missing where only the group version's own document can tell. */
export function readRoot({ versions, groups, items }: RootDocument): (GroupVersion & { kinds?: Kind[] })[] {
  const aggregated = (items ?? []).flatMap(({ versions = [] }) => versions);
  withinLimit(
    'group versions',
    (versions?.length ?? 0) + sum(groups ?? [], ({ versions }) => versions.length) + aggregated.length,
  );
  withinLimit(
    'kinds',
    sum(aggregated, ({ resources = [] }) => resources.length),
  );
  withinLimit(
    'resources and subresources',
    sum(aggregated, ({ resources = [] }) => sum(resources, ({ subresources = [] }) => 1 + subresources.length)),
  );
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
  withinLimit('resources and subresources', listed.length);
  // kcp lists some entries twice, and kube-apiserver lists custom resources in a new order each time.
  const resources = [...new Map(listed.map((entry) => [entry.name, entry])).values()];
  const parents = new Map<string, LegacyResource>();
  for (const entry of resources) {
    const [name = ''] = entry.name.split('/');
    if (name === entry.name) parents.set(name, { ...entry, kind: entry.kind || '' });
    else if (!parents.has(name)) parents.set(name, { name, namespaced: entry.namespaced, kind: '' });
  }
  const kinds = [...parents.values()].filter(({ name }) => name);
  withinLimit('kinds', kinds.length);
  const subresources = new Map(kinds.map(({ name }) => [name, [] as LegacyResource[]]));
  for (const entry of resources) subresources.get(/^([^/]*)\//.exec(entry.name)?.[1] ?? '/')?.push(entry);
  return kinds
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
        subresources: (subresources.get(name) ?? []).map((entry) => ({
          name: entry.name.slice(name.length + 1),
          verbs: entry.verbs ?? [],
          responseKind: entry.version
            ? { group: entry.group ?? '', version: entry.version, kind: entry.kind }
            : { group, version, kind: entry.kind },
        })),
      }),
    );
}
