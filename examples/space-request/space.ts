// Reconciles a Space: gives it a member, and there the namespaces of its Tier.
import type { Key } from '../control-loop.ts';
import { type Member, memberType, type Space, type SpaceNamespace, spaceType, type Tier, tierType } from './api.ts';
import { listComplete, read, setFinalizer, update } from './client.ts';
import { chooseNamespace, provision, release } from './namespaces.ts';
import { choosePlacement, hasRoles } from './placement.ts';
import { isReady, provisioning, setStatus, unknownTier, withFailureStatus } from './status.ts';

export async function reconcileSpace(key: Key): Promise<void> {
  const found = await read<Space>(spaceType, key);
  if (!found) return;
  if (found.metadata.deletionTimestamp) return withFailureStatus(spaceType, found, () => tearDown(found));

  const space = await withFailureStatus(spaceType, found, () => setUp(found));
  // Last, so that a member that is down does not hold up a Space that has moved away from it.
  const { retired = [] } = space.status ?? {};
  if (retired.length === 0 || !isReady(space)) return;
  for (const namespace of retired) await release(space, namespace);
  await update(spaceType, space, { status: { retired: [] } });
}

async function setUp(space: Space): Promise<Space> {
  const tier = await read<Tier>(tierType, { name: space.spec.tierName });
  if (!tier) return setStatus(spaceType, space, unknownTier(space.spec.tierName));

  const members = await listComplete<Member>(memberType);
  const placement = choosePlacement(space, members);
  const member = members.find(({ spec }) => spec.id === placement.member);
  if (!member || !isReady(member)) {
    const message = `The member ${placement.member} cannot be reached. The Space waits for it.`;
    return setStatus(spaceType, space, { reason: 'MemberUnavailable', message });
  }

  const wanted = await Promise.all(tier.spec.namespaces.map((name) => chooseNamespace(space, placement.member, name)));
  const retired = namespacesOf(space).filter((old) => !wanted.some((other) => isSame(old, other)));
  // A namespace is recorded in the status before it is created, so that a crash cannot leak it.
  const recorded = wanted.every((namespace) => space.status?.namespaces?.includes(namespace))
    ? space
    : await setStatus(spaceType, space, provisioning, { placement, namespaces: wanted, retired });

  const namespaces = await Promise.all(wanted.map((namespace) => provision(space, namespace, tier)));
  const caveat = hasRoles(member, placement.roles) ? '' : ', for want of a member with the requested roles';
  const ready = { reason: 'Ready', message: `The namespaces are in ${placement.member}${caveat}.` };
  const { tokenLifetimeSeconds } = tier.spec;
  return setStatus(spaceType, recorded, ready, { placement, namespaces, retired, tokenLifetimeSeconds });
}

async function tearDown(space: Space): Promise<void> {
  for (const namespace of namespacesOf(space)) await release(space, namespace);
  await setFinalizer(spaceType, space, false);
}

const namespacesOf = ({ status }: Space): SpaceNamespace[] => [
  ...(status?.namespaces ?? []),
  ...(status?.retired ?? []),
];

const isSame = (a: SpaceNamespace, b: SpaceNamespace): boolean => a.member === b.member && a.name === b.name;
