import { LRUCache } from 'lru-cache';
import { type RefusalGroup, refusalFilters } from '../data/shapes.ts';
import { cut } from '../text.ts';

export type Refusal = Omit<RefusalGroup, 'id' | 'count' | 'firstAt' | 'lastAt'>;

/** Each owner has its own share, so that one that is refused in many ways pushes out nobody else's. */
const limits = { owners: 100, groupsPerOwner: 50, ms: 3_600_000, nameLength: 300 };

/** Quoted names and request ids, which differ within a group. */
const particulars = /"(?:[^"\\]|\\.)*"|[\da-f-]{36}/g;

/** The recent refusals, in groups. Only a new one moves old ones out, so there is no timer. */
export class Refusals {
  readonly #byOwner = new LRUCache<string, LRUCache<string, RefusalGroup>>({ max: limits.owners });
  #lastId = 0;

  add(owner: string, given: Refusal, now: number): void {
    const refusal = withShortNames(given);
    const groups = this.#byOwner.get(owner) ?? new LRUCache<string, RefusalGroup>({ max: limits.groupsPerOwner });
    this.#byOwner.set(owner, groups);
    const key = JSON.stringify([
      refusalFilters.map((field) => refusal[field]),
      refusal.place?.path,
      refusal.reason.replace(particulars, ''),
    ]);
    const known = groups.get(key);
    const { id, count, firstAt } =
      known && now - known.lastAt < limits.ms ? known : { id: ++this.#lastId, count: 0, firstAt: now };
    groups.set(key, { ...refusal, id, count: count + 1, firstAt, lastAt: now });
  }

  /**
   * One owner's or everybody's. Those of the last minute come first, and then those that began last, so that a group
   * does not move each time that it recurs.
   */
  list(owner: string | undefined, now: number): RefusalGroup[] {
    const owned = owner === undefined ? [...this.#byOwner.values()] : [this.#byOwner.peek(owner)];
    const rankOf = ({ lastAt }: RefusalGroup): number => (now - lastAt < 60_000 ? now : lastAt);
    return owned
      .flatMap((groups) => [...(groups?.values() ?? [])])
      .filter(({ lastAt }) => now - lastAt < limits.ms)
      .sort((a, b) => rankOf(b) - rankOf(a) || b.id - a.id);
  }
}

/** A caller chooses the names in its request, and their length. */
function withShortNames(refusal: Refusal): Refusal {
  const short = (text: string): string => cut(text, limits.nameLength);
  const { caller, verb, resource, workspace, object, place } = refusal;
  return {
    ...refusal,
    caller: short(caller),
    verb: short(verb),
    resource: short(resource),
    workspace: short(workspace),
    object: short(object),
    place: place && { ...place, path: short(place.path), title: short(place.title) },
  };
}
