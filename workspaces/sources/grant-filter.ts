import { createHash } from 'node:crypto';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { memoize } from '../../lib/memo.ts';
import { SharedMap } from '../../lib/shared-map.ts';
import { type Grant, isUnlimited, type Limit, rulesFor } from '../grants/grant.ts';
import { fingerprint, type ListQuery } from './source.ts';

type Limits = SharedMap<readonly Limit[]>;

/** Which objects of one resource the grants show, in each workspace that shows any. */
export class GrantFilter {
  static readonly nothing = new GrantFilter(SharedMap.empty);

  readonly limits: Limits;
  #digest: string | undefined;
  #fingerprint: string | undefined;

  /** A workspace that shows nothing must be missing from `limits`, and not have an empty list. */
  constructor(limits: Limits) {
    this.limits = limits;
  }

  /** A hash of the limits. Equal filters have equal digests, in every replica. */
  get digest(): string {
    this.#digest ??= hash(
      [...this.limits.parts]
        .sort(([a], [b]) => a - b)
        .map(([, part]) => digestOf(part))
        .join(),
    );
    return this.#digest;
  }

  /** The digest as nine digits, by which a cursor names this filter. */
  get fingerprint(): string {
    this.#fingerprint ??= fingerprint(this.digest, 9);
    return this.#fingerprint;
  }

  with(changes: readonly (readonly [WorkspaceId, readonly Limit[] | undefined])[]): GrantFilter {
    return new GrantFilter(this.limits.with(changes.map(([id, limits]) => [id, limits?.length ? limits : undefined])));
  }

  agreesOn(workspace: WorkspaceId, other: GrantFilter): boolean {
    return JSON.stringify(this.limits.get(workspace)) === JSON.stringify(other.limits.get(workspace));
  }

  /** The workspaces of which the two show different objects. */
  differences(other: GrantFilter): WorkspaceId[] {
    return this.limits.differences(other.limits).filter((workspace) => !this.agreesOn(workspace, other));
  }

  equals(other: GrantFilter): boolean {
    return this.differences(other).length === 0;
  }

  /** Whether `other` has the same limits for every workspace in this filter. It may have further workspaces. */
  isPartOf(other: GrantFilter): boolean {
    return this.differences(other).every((workspace) => !this.limits.get(workspace));
  }
}

const hash = (text: string): string => createHash('sha256').update(text).digest('base64');

const digestOf = memoize((part: ReadonlyMap<WorkspaceId, readonly Limit[]>) =>
  hash(JSON.stringify([...part].sort(([a], [b]) => (a < b ? -1 : 1)))),
);

const unlimited: readonly Limit[] = [{}];

/** The limits that a grant puts on a query. They are normalized, so that grants with the same effect compare equal. */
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
