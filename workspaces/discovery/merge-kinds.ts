import { disagreement, type Kind, kindKey, sameKindAndScope, type Subresource } from '../../lib/kube/kinds.ts';
import { resourceName } from '../../lib/kube/resource.ts';
import type { StatusError } from '../../lib/kube/status.ts';

/** What one member, home or the baseline serves. */
export interface Contribution {
  name: string;
  /** If it is down, the kinds that it last served. */
  kinds: readonly Kind[];
  failure?: StatusError;
}

export interface MergedKinds {
  kinds: Kind[];
  warnings: string[];
  /** Set if a server is down. A kind that is missing from the union may then still exist. */
  failure?: StatusError;
}

/** The union of what is served. Where contributions disagree on a resource, the earliest wins. */
export function mergeKinds(ranked: readonly Contribution[]): MergedKinds {
  const merged = new Map<string, Kind>();
  const winners = new Map<string, Kind>();
  const warnings = new Set<string>();
  const taken = new Set<Kind>();
  for (const { name, kinds, failure } of ranked) {
    if (failure) warnings.add(`${failure.message} Its kinds may be missing or stale.`);
    for (const kind of kinds) {
      if (taken.has(kind)) continue;
      const winner = winners.get(resourceName(kind)) ?? kind;
      winners.set(resourceName(kind), winner);
      const known = merged.get(kindKey(kind));
      if (sameKindAndScope(winner, kind)) {
        merged.set(kindKey(kind), known ? unite(known, kind) : kind);
        taken.add(kind);
      } else warnings.add(disagreement(name, kind, winner));
    }
  }
  return {
    kinds: [...merged.values()],
    warnings: [...warnings],
    failure: ranked.find(({ failure }) => failure)?.failure,
  };
}

const union = (a: readonly string[], b: readonly string[]): string[] => [...new Set([...a, ...b])];

function unite(first: Kind, second: Kind): Kind {
  const subresources = new Map<string, Subresource>();
  for (const subresource of [...first.subresources, ...second.subresources]) {
    const known = subresources.get(subresource.name) ?? subresource;
    subresources.set(subresource.name, { ...known, verbs: union(known.verbs, subresource.verbs) });
  }
  const isStale = first.isStale && second.isStale;
  return { ...first, isStale, verbs: union(first.verbs, second.verbs), subresources: [...subresources.values()] };
}
