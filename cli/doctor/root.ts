/** Checks the root virtual workspace: its members' rights, kinds, webhooks, bindings and lifecycles. */
import { apiBindings, logicalClusters } from '../../lib/kube/kcp.ts';
import type { APIBinding } from '../../lib/kube/kcp-shapes.ts';
import { resourceName } from '../../lib/kube/resource.ts';
import { emptyMembership, type Member, type Workspace } from '../../workspaces/membership.ts';
import type { ViewName } from '../../workspaces/virtual/address.ts';
import { checkBound } from './bindings.ts';
import { checkDeletion } from './deletion.ts';
import { describeFlat } from './flat.ts';
import { checkAggregatedApis, compareKinds, type DiscoveredMember, discoverMembers, serves } from './kinds.ts';
import { checkLifecycle, logicalClusterTarget } from './lifecycle.ts';
import { checkRights, checkRootRights, noteOptionalRights, requiredForBinder } from './rights.ts';
import { displayName, type DoctorRun, isInView } from './run.ts';
import { checkDeclaredWebhooks } from './webhooks.ts';
import { pluralize } from './wording.ts';
import { workspaces } from './workspace-resource.ts';

/** Compares all `reachable` members with each other, and checks in detail only those that the view includes. */
export async function checkRoot(
  run: DoctorRun,
  home: Workspace,
  reachable: readonly Member[],
  view: ViewName | undefined,
): Promise<void> {
  const members = await discoverMembers(run, reachable, home.id);
  const inView = members.filter(({ member }) => isInView(view, member));
  await Promise.all([
    checkRootRights(members),
    checkRootKinds(members),
    ...inView.map((member) => checkMember(run, member)),
    ...inView.filter(({ member }) => member.id === home.id).map(({ client }) => noteOptionalRights(run, client)),
  ]);
  if (view?.type === 'flat') {
    const membership = { ...emptyMembership, members: new Map(reachable.map((member) => [member.id, member])) };
    await describeFlat(run, { endpoint: { type: 'root' }, home, membership, members });
  }
}

/** On kcp, notes that the root leaves out home's children: if it has any, or if the user `asked` about one of its views. */
export async function noteRootCoverage(run: DoctorRun, home: Workspace, asked: boolean): Promise<void> {
  const client = run.clientFor(home);
  const children = (await client.check('child workspaces', () => client.list(workspaces)))?.length ?? 0;
  if (children === 0 && !asked) return;
  client.note(
    `At the root, /clusters/* and /flat cover only this workspace${children > 0 ? `, and not its ${pluralize(children, 'child workspace')}` : ''}. ` +
      `/services/subtree/${displayName(home)} covers it and every workspace beneath it.`,
  );
}

const bindingsOf = async (member: DiscoveredMember): Promise<APIBinding[]> =>
  serves(member, apiBindings) ? member.client.list<APIBinding>(apiBindings) : [];

async function checkMember(run: DoctorRun, member: DiscoveredMember): Promise<void> {
  const { client } = member;
  await Promise.all([
    checkDeclaredWebhooks(member),
    ...(serves(member, logicalClusters)
      ? [client.check('its lifecycle', () => checkLifecycle(run, logicalClusterTarget(client)))]
      : []),
    client.check('APIBindings', async () => {
      for (const binding of await bindingsOf(member)) checkBound(client, binding);
    }),
    ...(run.onFleet
      ? [client.check('APIServices', () => checkAggregatedApis(member))]
      : [checkDeletion(run, client.workspace)]),
    ...(run.settings.manageFleet ? [checkRights(client, requiredForBinder)] : []),
  ]);
}

/**
 * Compares members' kinds. A kind that others have only through an APIBinding may be missing, as binding is optional.
 */
async function checkRootKinds(members: readonly DiscoveredMember[]): Promise<void> {
  const bound = await Promise.all(
    members.map((member) =>
      member.client.check('APIBindings', async () =>
        (await bindingsOf(member)).flatMap(({ status }) => status?.boundResources ?? []).map(resourceName),
      ),
    ),
  );
  const boundAnywhere = new Set(bound.flatMap((names) => names ?? []));
  const installed = members.flatMap(({ kinds }, index) => {
    const fromBindings = new Set(bound[index] ?? boundAnywhere);
    return kinds.map(resourceName).filter((name) => !fromBindings.has(name));
  });
  const expected = new Set(installed);
  compareKinds(members, [], (kind) => expected.has(resourceName(kind)));
}
