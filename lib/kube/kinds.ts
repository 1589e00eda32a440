import { memoize } from '../memo.ts';
import {
  apiVersionOf,
  type GroupResource,
  type GroupVersion,
  type GroupVersionResource,
  resourceName,
} from './resource.ts';

export interface Subresource {
  name: string;
  verbs: readonly string[];
  /** What it answers with; `scale`, for one, differs from its parent. */
  responseKind: GroupVersion & { kind: string };
}

/**
 * One resource in one version, as discovery tells it. `kind` is empty if discovery names none, as where it has only the
 * subresources. `resource` is empty too for a group version that is listed but has no known resource.
 */
export interface Kind extends GroupVersionResource {
  kind: string;
  singular: string;
  namespaced: boolean;
  verbs: readonly string[];
  shortNames?: readonly string[];
  categories?: readonly string[];
  subresources: readonly Subresource[];
  /** Its aggregated API server does not answer. */
  isStale?: boolean;
}

/** Stands for a group version that has no known resource. */
export const emptyKind = ({ group, version }: GroupVersion): Kind => ({
  group,
  version,
  resource: '',
  kind: '',
  singular: '',
  namespaced: false,
  verbs: [],
  subresources: [],
});

export const kindKey = (kind: GroupVersionResource): string => `${apiVersionOf(kind)}/${kind.resource}`;

export const findKind = (
  kinds: readonly Kind[],
  { group, version, resource }: GroupVersionResource,
): Kind | undefined =>
  kinds.find((kind) => kind.resource === resource && kind.group === group && kind.version === version);

const byResource = memoize((kinds: readonly Kind[]) => {
  const index = new Map<string, Kind[]>();
  for (const kind of kinds) if (!index.get(kind.resource)?.push(kind)) index.set(kind.resource, [kind]);
  return index;
});

/**
 * The versions of one resource, in discovery order. It caches an index of `kinds`, so use it for long-lived lists such
 * as a DiscoveryCache's.
 */
export const versionsOf = (kinds: readonly Kind[], { group, resource }: GroupResource): Kind[] =>
  byResource(kinds)
    .get(resource)
    ?.filter((kind) => kind.group === group) ?? [];

/** Whether two members serve a resource as the same kind and scope. They may still differ in verbs and subresources. */
export const sameKindAndScope = (a: Kind, b: Kind): boolean => a.kind === b.kind && a.namespaced === b.namespaced;

/** The warning for a member whose kind does not agree with the one that is served. */
export function disagreement(name: string, own: Kind, winner: Kind): string {
  const describe = ({ kind, namespaced }: Kind): string => `${namespaced ? 'namespaced' : 'cluster-scoped'} ${kind}`;
  return `${name} is left out of ${resourceName(own)}: it serves a ${describe(own)}, not a ${describe(winner)}.`;
}

/** Finds the resource of a kind, for references, which name a kind and no resource. */
export type KindLookup = (group: string, kind: string) => (GroupResource & { namespaced: boolean }) | undefined;
