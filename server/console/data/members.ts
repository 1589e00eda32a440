/** Members and their health. */
import { resourceName } from '../../../lib/kube/resource.ts';
import { rulesFor } from '../../../workspaces/grants/grant.ts';
import type { Member } from '../../../workspaces/membership.ts';
import type { VirtualWorkspaceClient } from '../../../workspaces/virtual-workspace-client.ts';
import { displayName, firstOf, placeOf } from '../text.ts';
import { pageOf, searched } from './paging.ts';
import type { MemberHealth, MemberRow, MembersTab, Unsynced } from './shapes.ts';
import type { Visit } from './visit.ts';

/** A member, or a cluster that is left out. There may be thousands, so it holds only what sorting needs. */
export interface Listed {
  id: string;
  name: string;
  health: MemberHealth;
  member?: Member;
  virtualWorkspace: VirtualWorkspaceClient;
}

const maxNames = 10;
const ready: MemberHealth = { state: 'ready', reason: 'Ready' };
const order = { failing: 0, unknown: 1, ready: 2 };

export const isFailing = ({ health }: Listed): boolean => health.state === 'failing';

/** Those that the caller may see. */
export async function listMembers(visit: Visit, virtualWorkspace: VirtualWorkspaceClient): Promise<Listed[]> {
  const members = virtualWorkspace.members();
  await visit.probe(members);
  return [
    ...virtualWorkspace.leftOut().map(
      ({ id, problem }): Listed => ({
        id,
        name: id,
        health: { state: 'failing', reason: 'Left out', cause: problem },
        virtualWorkspace,
      }),
    ),
    ...members.map((member) => ({
      id: member.id,
      name: displayName(member),
      health: healthOf(visit, member),
      member,
      virtualWorkspace,
    })),
  ];
}

function healthOf({ services: { health } }: Visit, { upstream }: Member): MemberHealth {
  const { problem } = upstream.server.connection;
  if (problem) return { state: 'failing', reason: 'Misconfigured', cause: problem };
  const { status, reason, message } = health.readinessOf(upstream);
  if (status === 'True') return ready;
  const inWords = reason.replace(/(?<=.)[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
  if (status === 'Unknown') return { state: 'unknown', reason: inWords };
  return { state: 'failing', reason: inWords, cause: message, since: health.failingSince(upstream) };
}

const labelsOf = ({ id, member, virtualWorkspace }: Listed): string[] =>
  Object.entries(virtualWorkspace.labelsOf(member ?? { id }).all).map(([key, value]) => `${key}=${value}`);

const collator = new Intl.Collator('en', { numeric: true });

/** Those that the query's search finds: unhealthy ones first, and then by name. */
export const searchMembers = (members: readonly Listed[], query: URLSearchParams): Listed[] =>
  searched(members, query, (each) => [
    each.id,
    each.name,
    each.member?.shard,
    each.health.reason,
    ...labelsOf(each),
  ]).toSorted((a, b) => order[a.health.state] - order[b.health.state] || collator.compare(a.name, b.name));

export function memberRow(visit: Visit, listed: Listed): MemberRow {
  const { id, name, member, health } = listed;
  const lastKnown = member && isFailing(listed) ? lastKnownOf(visit, member) : undefined;
  return { id, name, shard: member?.shard, labels: labelsOf(listed), health: { ...health, lastKnown } };
}

/** A confined token learns only of what it could list itself. For other callers that depends on RBAC, which is upstream. */
function lastKnownOf({ services, caller, isOperator }: Visit, { upstream, grant }: Member): MemberHealth['lastKnown'] {
  if (caller.rights.of !== 'gateway') return undefined;
  const held = (services.watchCache?.heldOf(upstream) ?? []).filter(
    ({ kind, upstream: { as } }) => isOperator || (!as && rulesFor(grant, { ...kind, verb: 'list' }).length > 0),
  );
  const servedAt = Math.max(0, ...held.map(({ lastKnownListAt = 0 }) => lastKnownListAt));
  return {
    resources: firstOf([...new Set(held.map(({ kind }) => resourceName(kind)))].sort(), maxNames),
    servedAt:
      isOperator && servedAt >= (services.health.failingSince(upstream) ?? 0) ? servedAt || undefined : undefined,
  };
}

/** Such a server may hold no member, so its name is not the business of a confined caller. */
export function unsyncedOf({ isOperator }: Visit, virtualWorkspace: VirtualWorkspaceClient): Unsynced {
  const names = virtualWorkspace.unsynced().map(({ upstream }) => upstream.name);
  return { count: names.length, names: isOperator ? firstOf(names, maxNames) : [] };
}

export async function membersTab(visit: Visit, query: URLSearchParams): Promise<MembersTab> {
  const all = await Promise.all(
    (await visit.virtualWorkspaces()).map(async (virtualWorkspace) => ({
      virtualWorkspace,
      place: placeOf(virtualWorkspace.endpoint),
      members: await listMembers(visit, virtualWorkspace),
    })),
  );
  // By default, where the trouble is. Or else the largest, since kcp's root has only one member.
  const weightOf = ({ members }: (typeof all)[number]): number => members.length + (members.some(isFailing) ? 1e9 : 0);
  const chosen =
    all.find(({ place }) => place.path === query.get('in')) ??
    all.reduce((best, each) => (weightOf(each) > weightOf(best) ? each : best));
  return {
    ...pageOf(searchMembers(chosen.members, query), query, (listed) => memberRow(visit, listed)),
    places: all.map(({ place, members, virtualWorkspace }) => ({
      ...place,
      home: virtualWorkspace.home.name,
      members: members.length,
      unhealthy: members.filter(isFailing).length,
    })),
    place: { ...chosen.place, home: chosen.virtualWorkspace.home.name },
    unsynced: unsyncedOf(visit, chosen.virtualWorkspace),
  };
}
