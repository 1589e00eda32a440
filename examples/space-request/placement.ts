// Chooses the member that holds a Space's namespaces.
import { isDeepStrictEqual } from 'node:util';
import type { Member, Placement, Space } from './api.ts';
import { digest } from './names.ts';
import { isReady } from './status.ts';

/** A role is the key of a label, which only the gateway's config can give a member. */
export const hasRoles = ({ metadata }: Member, roles: string[]): boolean =>
  roles.every((role) => Object.hasOwn(metadata.labels ?? {}, role));

/**
 * A move deletes what the namespaces hold, so only a change of the requested roles causes one, and only to a member
 * that has them. An outage, a new member or a new label never does.
 */
export function choosePlacement({ metadata, spec, status }: Space, members: Member[]): Placement {
  const roles = spec.targetClusterRoles;
  const current = status?.placement;
  if (current && isDeepStrictEqual(current.roles, roles)) return current;

  const fitting = roles.length > 0 ? members.filter((member) => hasRoles(member, roles)) : [];
  const staying = fitting.find((member) => member.spec.id === current?.member);
  // Each Space ranks the members in an order of its own, which spreads Spaces evenly.
  const rank = (member: Member): string => digest(metadata.uid, member.spec.id);
  const ranked = fitting.toSorted((a, b) => rank(a).localeCompare(rank(b)));
  const chosen = staying ?? ranked.find(isReady) ?? ranked[0];
  return { member: chosen?.spec.id ?? current?.member ?? spec.request.workspace, roles };
}
