import { createHash } from 'node:crypto';
import type { WorkspaceId } from '../kube/resource.ts';
import { fingerprint } from '../kube/source.ts';
import type { ListQuery } from './feed.ts';
import { type Grant, isUnlimited, type Limit, rulesFor } from './grant.ts';

/** Which objects of one resource the grants show, in each workspace that shows any. */
export class Sight {
  readonly limits: ReadonlyMap<WorkspaceId, readonly Limit[]>;
  /** Equal for equal sights, in every replica. */
  readonly digest: string;

  constructor(limits: Iterable<readonly [WorkspaceId, readonly Limit[]]>) {
    const entries = [...limits].filter(([, each]) => each.length > 0).sort(([a], [b]) => (a < b ? -1 : 1));
    this.limits = new Map(entries);
    this.digest = createHash('sha256').update(JSON.stringify(entries)).digest('base64');
  }

  /** Short enough for a cursor. */
  get stamp(): string {
    return fingerprint(this.digest, 9);
  }

  agreesOn(workspace: WorkspaceId, other: Sight): boolean {
    return JSON.stringify(this.limits.get(workspace)) === JSON.stringify(other.limits.get(workspace));
  }

  /** Whether `other` shows just the same of every workspace here. It may show further ones. */
  isPartOf(other: Sight): boolean {
    return (
      this.digest === other.digest || [...this.limits.keys()].every((workspace) => this.agreesOn(workspace, other))
    );
  }
}

const unlimited: readonly Limit[] = [{}];

/** The objects that a grant shows to a query, in one spelling. */
export function limitsFor(grant: Grant, { kind, namespace }: ListQuery, verb: ListQuery['verb']): readonly Limit[] {
  const limits = rulesFor(grant, { group: kind.group, resource: kind.resource, verb })
    .filter(
      ({ namespaces }) =>
        !namespaces || (kind.namespaced && (namespace === undefined || namespaces.includes(namespace))),
    )
    .map(({ names, namespaces, selector }) => ({
      names,
      namespaces: namespace === undefined ? namespaces : undefined,
      selector,
    }));
  return limits.some(isUnlimited) ? unlimited : limits;
}
