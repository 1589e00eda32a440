/** The root virtual workspace. */
import { type APIBinding, apiBindings, logicalClusters } from '../../lib/kube/kcp.ts';
import { resourceName } from '../../lib/kube/resource.ts';
import type { ViewName } from '../../lib/kube/url.ts';
import { emptyMembership, type Member, type Workspace } from '../../workspaces/membership.ts';
import { checkBound } from './bindings.ts';
import { type Examination, isShown } from './examination.ts';
import { describeFlat } from './flat.ts';
import { checkAggregatedApis, compareKinds, readKinds, type Serving, serves } from './kinds.ts';
import { checkProgress, ownProgress } from './lifecycle.ts';
import { checkNeed, checkRootRights, needForBinder, noteOptionalRights } from './rights.ts';
import { checkDeclaredWebhooks } from './webhooks.ts';

/** `reachable` are the members that answer. All are compared, but with a view of one, only that one is looked into. */
export async function checkRoot(
  exam: Examination,
  home: Workspace,
  reachable: readonly Member[],
  view: ViewName | undefined,
): Promise<void> {
  const members = await readKinds(exam, reachable, home.id);
  const shown = members.filter(({ member }) => isShown(view, member));
  await Promise.all([
    checkRootRights(members),
    checkRootKinds(members),
    ...shown.map((member) => checkMember(exam, member)),
    ...shown.filter(({ member }) => member.id === home.id).map(({ visit }) => noteOptionalRights(exam, visit)),
  ]);
  if (view?.type === 'flat') {
    const membership = { ...emptyMembership, members: new Map(reachable.map((member) => [member.id, member])) };
    await describeFlat(exam, { endpoint: { type: 'root' }, home, membership, members });
  }
}

const bindingsOf = async (member: Serving): Promise<APIBinding[]> =>
  serves(member, apiBindings) ? member.visit.list<APIBinding>(apiBindings) : [];

async function checkMember(exam: Examination, member: Serving): Promise<void> {
  const { visit } = member;
  await Promise.all([
    checkDeclaredWebhooks(member),
    ...(serves(member, logicalClusters)
      ? [visit.check('its lifecycle', () => checkProgress(exam, ownProgress(visit)))]
      : []),
    visit.check('APIBindings', async () => {
      for (const binding of await bindingsOf(member)) checkBound(visit, binding);
    }),
    ...(exam.onFleet ? [visit.check('APIServices', () => checkAggregatedApis(member))] : []),
    ...(exam.settings.manageFleet ? [checkNeed(visit, needForBinder)] : []),
  ]);
}

/** Each workspace chooses its bindings, so one that lacks a kind which others have only by binding is not at fault. */
async function checkRootKinds(members: readonly Serving[]): Promise<void> {
  const bound = await Promise.all(
    members.map((member) =>
      member.visit.check('APIBindings', async () =>
        (await bindingsOf(member)).flatMap(({ status }) => status?.boundResources ?? []).map(resourceName),
      ),
    ),
  );
  const boundAnywhere = new Set(bound.flatMap((names) => names ?? []));
  const installed = members.flatMap(({ kinds }, index) => {
    const brought = new Set(bound[index] ?? boundAnywhere);
    return kinds.map(resourceName).filter((name) => !brought.has(name));
  });
  const expected = new Set(installed);
  compareKinds(members, [], (kind) => expected.has(resourceName(kind)));
}
