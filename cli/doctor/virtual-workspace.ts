/** The virtual workspace of an export or a lifecycle, opened as the gateway would open it. */
import { Lifetime, within } from '../../lib/async/clock.ts';
import {
  apiBindings,
  apiExports,
  type KubeObject,
  logicalClusters,
  type WorkspaceType,
  workspaceTypes,
} from '../../lib/kube/kcp.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { formatAddress, type ViewName } from '../../lib/kube/url.ts';
import { lifecycles } from '../../workspaces/grants/lifecycle.ts';
import type { Workspace, Membership, ServiceEndpoint, UnsyncedServer } from '../../workspaces/membership.ts';
import { type Examination, isShown, nameOf, those } from './run.ts';
import { checkExport } from './export.ts';
import { describeFlat } from './flat.ts';
import { compareKinds, readKinds } from './kinds.ts';
import { checkProgress, ownProgress } from './lifecycle.ts';
import { canReach } from './reachability.ts';
import { checkNeed, needInFleet, needInHome } from './rights.ts';
import type { Visit } from './client.ts';
import { checkDeclaredWebhooks, checkGrantedWrites } from './webhooks.ts';
import { inWords, said } from './wording.ts';

export interface Service {
  endpoint: ServiceEndpoint;
  view?: ViewName;
  home: Workspace;
}

/** `clusters` are all those of a fleet, and none on kcp. */
export async function checkService(exam: Examination, service: Service, clusters: readonly Workspace[]): Promise<void> {
  const { endpoint, view, home } = service;
  const visit = exam.visit(home);
  const path = formatAddress({ endpoint, view });
  exam.notebook.checked(path, []);
  const lacking = await checkNeed(visit, needInHome(endpoint, exam.onFleet));
  if (lacking.some(({ verb, subresource }) => !subresource || verb === 'list') || !(await isDefined(visit, endpoint)))
    return;

  const usable = await those(clusters, async (cluster) => {
    const there = exam.visit(cluster);
    return (
      (await canReach(there)) &&
      !(await checkNeed(there, needInFleet(endpoint))).some(({ subresource }) => !subresource)
    );
  });
  const isAwaited = ({ workspace }: UnsyncedServer): boolean =>
    !workspace || usable.some(({ id }) => id === workspace.id);
  const membership = await readMembership(exam, service, isAwaited);
  await Promise.all(membership.unsynced.filter(isAwaited).map((unsynced) => explainSilence(exam, service, unsynced)));

  const all = [...membership.members.values()];
  const complete = membership.unsynced.length === 0;
  exam.notebook.checked(path, all.filter((member) => isShown(view, member)).map(nameOf));
  if (view?.type === 'member' && complete && !all.some((member) => isShown(view, member)))
    reportStranger(visit, view.workspace, endpoint);

  const members = await readKinds(exam, all, home.id);
  const shown = members.filter(({ member }) => isShown(view, member));
  if (exam.seesInside(endpoint)) await Promise.all(shown.map(checkDeclaredWebhooks));
  if (endpoint.type === 'apiexport') {
    const requesters = exam.onFleet
      ? usable.filter(({ id }) => !membership.unsynced.some(({ workspace }) => workspace?.id === id))
      : all;
    await checkExport(exam, { name: endpoint.name, home, membership, members, requesters, complete });
    await Promise.all(shown.map((member) => checkGrantedWrites(member, membership.baseline.exported)));
  } else {
    // What a new workspace lacks may be just what its initializer brings.
    compareKinds(members, [], () => false);
    const awaited = { lifecycle: endpoint.type, name: `${home.id}:${endpoint.name}` };
    // On a fleet, a cluster that may not use the type waits for it too, without being a member.
    const waiting = (exam.onFleet ? usable : all)
      .filter((workspace) => isShown(view, workspace))
      .map((workspace) => exam.visit(workspace));
    await Promise.all(
      waiting.map((there) => there.check('its lifecycle', () => checkProgress(exam, ownProgress(there), awaited))),
    );
  }
  if (view?.type === 'flat') await describeFlat(exam, { endpoint, home, membership, members });
}

/** Reports an export or a type that is not there, with those that are. */
async function isDefined(home: Visit, { type, name }: ServiceEndpoint): Promise<boolean> {
  const [kind, resource] = type === 'apiexport' ? ['APIExport', apiExports] : ['WorkspaceType', workspaceTypes];
  const [found] = await home.list<WorkspaceType>(resource, { fieldSelector: `metadata.name=${name}` });
  const finding = { code: 'not-found', object: `${kind} ${name}` } as const;
  if (!found) {
    const others = (await home.check(`${kind}s`, () => home.list<KubeObject>(resource))) ?? [];
    const hint = others.length > 0 ? ` It has ${inWords(others.map(({ metadata }) => metadata.name))}.` : '';
    const fix =
      'Correct the path, or create it there. On a fleet, that takes a gateway that has run with --manage-fleet.';
    home.report({ ...finding, cause: `This workspace has no such ${kind}.${hint}`, fix });
    return false;
  }
  if (type === 'apiexport' || found.spec?.[lifecycles[type].flag]) return true;
  const { flag } = lifecycles[type];
  home.report({
    ...finding,
    cause: `The type has no ${flag}, so no workspace ever waits for it.`,
    fix: `Set its spec.${flag} to true.`,
  });
  return false;
}

function readMembership(
  exam: Examination,
  { endpoint, home }: Service,
  isAwaited: (unsynced: UnsyncedServer) => boolean,
): Promise<Membership> {
  const isSettled = ({ loading, unsynced }: Membership): boolean =>
    !loading && !unsynced.some((each) => each.pending && isAwaited(each));
  return new Lifetime().run(async (signal) => {
    // A fleet knows its own places by identity, and kcp's shards know a workspace only by id.
    const own = (exam.onFleet && (await exam.backend.findWorkspace(home.id, signal))) || home;
    const { membership } = exam.backend.open({ ...endpoint, workspace: home.id }, own, signal);
    await within(home.upstream.clock, exam.patience.timeoutMs, membership, isSettled, signal);
    if (membership.value.loading) throw new Error(`${home.upstream.name} did not tell its definition in time`);
    if (membership.value.refusal) throw membership.value.refusal;
    return membership.value;
  });
}

/** A shard, or a cluster, that has not said which members it holds. */
async function explainSilence(
  exam: Examination,
  { endpoint, home }: Service,
  { upstream, workspace, pending }: UnsyncedServer,
): Promise<void> {
  const visit = exam.visitServer(upstream, nameOf(workspace ?? home));
  if (!(await canReach(visit, workspace ? 'context' : 'shard'))) return;
  await visit.check(`the members on ${upstream.name}`, async () => {
    try {
      await visit.list(endpoint.type === 'apiexport' ? apiBindings : logicalClusters);
    } catch (error) {
      if (!hasCode(error, 403)) throw error;
      return visit.report({
        code: 'credentials-too-narrow',
        object: `server ${visit.address}`,
        cause: `It does not let the gateway list the members: ${said(error.message)}`,
        fix: `Give the user that reaches it the rights in deploy/rbac/${needInHome(endpoint, exam.onFleet).file}.`,
      });
    }
    throw new Error(pending ? 'it did not name them in time' : 'its first answer was a failure');
  });
}

function reportStranger(home: Visit, workspace: string, { type, name }: ServiceEndpoint): void {
  const exported = type === 'apiexport';
  home.report({
    code: 'not-found',
    object: `member ${workspace}`,
    cause: `No workspace of that id or path ${exported ? 'is bound to APIExport' : 'is waiting for WorkspaceType'} ${name}, so requests for it get 403.`,
    fix: `Correct the path${exported ? ', or bind that workspace' : ''}. Without /clusters/${workspace}, the doctor names the members.`,
  });
}
