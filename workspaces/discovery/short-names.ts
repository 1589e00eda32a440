/**
 * Keeps a name such as `role` or `deploy` meaning what it means in home, whatever the members install.
 *
 * kubectl takes the first resource in discovery that has the name as its plural or singular. Only if there is none does it
 * take the first that has it as a short name.
 */
import { groupsOf } from '../../lib/kube/discovery-write.ts';
import { type Kind, kindKey } from '../../lib/kube/kinds.ts';
import { apiVersionOf, sameResource } from '../../lib/kube/resource.ts';

/** Sorts groups, versions and resources by where each first stands in `precedence`. Any others keep their order, last. */
export function inOrderOf(precedence: readonly Kind[], kinds: readonly Kind[]): Kind[] {
  const ranked = [...precedence, ...kinds];
  const byFirst = (keyOf: (kind: Kind) => string): ((a: Kind, b: Kind) => number) => {
    const ranks = new Map([...new Set(ranked.map(keyOf))].map((key, rank) => [key, rank]));
    return (a, b) => (ranks.get(keyOf(a)) ?? 0) - (ranks.get(keyOf(b)) ?? 0);
  };
  const [byGroup, byVersion, byResource] = [byFirst(({ group }) => group), byFirst(apiVersionOf), byFirst(kindKey)];
  return kinds.toSorted((a, b) => byGroup(a, b) || byVersion(a, b) || byResource(a, b));
}

/** A member's kind, and the kind of home that clients would no longer find under `name`. */
export interface Capture {
  kind: Kind;
  name: string;
  from: Kind;
}

const fullNames = ({ resource, singular, kind }: Kind): string[] =>
  [resource, singular, kind.toLowerCase()].filter((name) => name && kind);

/**
 * Order alone does not protect `homeKinds`: a member can add a resource to one of home's early groups, and a plural or
 * singular wins over a short name wherever it stands. Such a kind is left out, and one that would take a short name with
 * a short name loses just that.
 */
export function withoutCaptures(
  homeKinds: readonly Kind[],
  kinds: readonly Kind[],
): { kinds: Kind[]; captures: Capture[] } {
  const groups = groupsOf(homeKinds).map(({ name }) => name);
  const firstBy = (namesOf: (kind: Kind) => readonly string[]): Map<string, Kind> =>
    new Map(homeKinds.toReversed().flatMap((kind) => namesOf(kind).map((name) => [name, kind] as const)));
  const [byFullName, byShortName] = [firstBy(fullNames), firstBy(({ shortNames }) => shortNames ?? [])];
  const own = new Set(homeKinds.map(kindKey));
  const captures: Capture[] = [];

  const kept = kinds.flatMap((kind) => {
    if (own.has(kindKey(kind))) return [kind];
    const position = groups.indexOf(kind.group);
    const isRival = (other: Kind | undefined): other is Kind => other !== undefined && !sameResource(other, kind);
    const precedes = (other: Kind | undefined): boolean =>
      isRival(other) && position >= 0 && position <= groups.indexOf(other.group);
    for (const name of fullNames(kind)) {
      const from = byFullName.get(name) ?? byShortName.get(name);
      if (!isRival(from) || (byFullName.has(name) && !precedes(from))) continue;
      captures.push({ kind, name, from });
      return [];
    }
    return [{ ...kind, shortNames: kind.shortNames?.filter((name) => !precedes(byShortName.get(name))) }];
  });
  return { kinds: kept, captures };
}
