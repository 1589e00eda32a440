/** Writes discovery documents. Both forms come from the same list of kinds, so they agree. */
import type { AggregatedResource, LegacyResource } from './discovery-read.ts';
import { byText } from './kind-order.ts';
import type { Kind } from './kinds.ts';
import { apiVersionOf, type GroupVersion } from './resource.ts';

export interface Group {
  name: string;
  /** The preferred one first. */
  versions: { version: string; kinds: Kind[]; isStale: boolean }[];
}

/** Groups, versions and resources each stand where their first kind does. Clients resolve short names by that order. */
export function groupsOf(kinds: readonly Kind[]): Group[] {
  const groups = new Map<string, Map<string, Kind[]>>();
  for (const kind of kinds) {
    const versions = groups.get(kind.group) ?? new Map<string, Kind[]>();
    groups.set(kind.group, versions);
    if (!versions.get(kind.version)?.push(kind)) versions.set(kind.version, [kind]);
  }
  return Array.from(groups, ([name, versions]) => ({
    name,
    versions: Array.from(versions, ([version, own]) => ({
      version,
      kinds: own.filter(({ resource }) => resource),
      isStale: own.every(({ isStale }) => isStale),
    })),
  }));
}

export const apiVersions = (core: Group | undefined): object => ({
  kind: 'APIVersions',
  versions: core?.versions.map(({ version }) => version) ?? [],
  serverAddressByClientCIDRs: [],
});

function groupEntry({ name, versions }: Group): object {
  const entries = versions.map(({ version }) => ({ groupVersion: apiVersionOf({ group: name, version }), version }));
  return { name, versions: entries, preferredVersion: entries[0] };
}

export const apiGroup = (group: Group): object => ({ kind: 'APIGroup', apiVersion: 'v1', ...groupEntry(group) });

export const apiGroupList = (groups: readonly Group[]): object => ({
  kind: 'APIGroupList',
  apiVersion: 'v1',
  groups: groups.map(groupEntry),
});

const sortedSubresources = ({ subresources }: Kind): Kind['subresources'] =>
  subresources.toSorted((a, b) => byText(a.name, b.name));

/** The aggregated form needs an entry to hang subresources on. The legacy form lists them alone. */
const isOnlyParent = ({ kind, verbs, subresources }: Kind): boolean =>
  !kind && verbs.length === 0 && subresources.length > 0;

export function apiResourceList(groupVersion: GroupVersion, kinds: readonly Kind[]): object {
  const resources = kinds.flatMap((entry): LegacyResource[] => {
    const { resource, singular, namespaced, kind, verbs, shortNames, categories } = entry;
    return [
      ...(isOnlyParent(entry)
        ? []
        : [
            {
              name: resource,
              singularName: singular,
              namespaced,
              kind,
              verbs: verbs.toSorted(),
              shortNames,
              categories,
            },
          ]),
      ...sortedSubresources(entry).map(({ name, verbs, responseKind }) => ({
        name: `${resource}/${name}`,
        singularName: '',
        namespaced,
        ...(apiVersionOf(responseKind) === apiVersionOf(groupVersion) ? { kind: responseKind.kind } : responseKind),
        verbs: verbs.toSorted(),
      })),
    ];
  });
  return { kind: 'APIResourceList', apiVersion: 'v1', groupVersion: apiVersionOf(groupVersion), resources };
}

export function aggregatedList(groups: readonly Group[], formVersion: string): object {
  const describe = (entry: Kind): AggregatedResource => ({
    resource: entry.resource,
    responseKind: entry.kind
      ? { group: entry.group, version: entry.version, kind: entry.kind }
      : { group: '', version: '', kind: '' },
    scope: entry.namespaced ? 'Namespaced' : 'Cluster',
    singularResource: entry.singular,
    verbs: entry.verbs.toSorted(),
    shortNames: entry.shortNames,
    categories: entry.categories,
    subresources: sortedSubresources(entry).map(({ name, responseKind, verbs }) => ({
      subresource: name,
      responseKind,
      verbs: verbs.toSorted(),
    })),
  });
  const items = groups.map(({ name, versions }) => ({
    metadata: name ? { name } : {},
    versions: versions.map(({ version, kinds, isStale }) => ({
      version,
      resources: kinds.map(describe),
      freshness: isStale ? 'Stale' : 'Current',
    })),
  }));
  return { kind: 'APIGroupDiscoveryList', apiVersion: `apidiscovery.k8s.io/${formVersion}`, metadata: {}, items };
}
