/** The steps of `wildgate bind`: find the workspaces, say what will happen, do it in each, and report. */
import type { Settings } from '../../config/schema.ts';
import { SettingsError } from '../../config/settings-error.ts';
import { Lifetime, systemClock } from '../../lib/async/clock.ts';
import { apiExports } from '../../lib/kube/kcp.ts';
import type { APIExport } from '../../lib/kube/kcp-shapes.ts';
import { messageOf, StatusError } from '../../lib/kube/status.ts';
import { withV1alpha2Spec } from '../../lib/kube/v1alpha1.ts';
import { silentLog } from '../../lib/log.ts';
import { openBackend } from '../../server/backend.ts';
import type { Workspace } from '../../workspaces/membership.ts';
import type { AnyBackend } from '../../workspaces/virtual/definitions.ts';
import { pluralize } from '../doctor/wording.ts';
import { bindWorkspace } from './bind.ts';
import { binderStateReader } from './binder-state.ts';
import { describeContents, describeCount } from './bound-kinds.ts';
import { BindClient, type ExportReference } from './client.ts';
import { readMemberRbac, roleName } from './member-rbac.ts';
import { tenantNamespacesOf } from './namespaces.ts';
import { type BindFlags, type ExportName, failed, failure, type Result } from './options.ts';
import { confirm, describeExport, describeRbac, describeResults, print, table, withProgress } from './print.ts';
import { planRemoval, type Removal, remove, type RemoveJob } from './remove.ts';
import { fleetTargets, kcpTargets } from './targets.ts';
import { awaitWebhookCopies } from './webhook-copies.ts';

interface Run {
  backend: AnyBackend;
  /** Missing only for a removal, which must work when the export's workspace is gone. */
  home: Workspace | undefined;
  exported: ExportName;
  reference: ExportReference;
  tenants: BindClient[];
  flags: BindFlags;
  signal: AbortSignal;
}

/** Says whether every workspace succeeded. */
export async function runBind(exported: ExportName, flags: BindFlags, settings: Settings): Promise<boolean> {
  const { backend, readInventories } = await openBackend(
    { ...settings, manageFleet: false },
    { clock: systemClock, log: silentLog },
  );
  const [unread] = await readInventories(settings.upstreamTimeoutSeconds * 1000);
  if (unread) throw new SettingsError(`Cannot read the inventory ${unread.name}: ${unread.failure}`);
  if (backend.type === 'kcp' && flags.keepData)
    throw new SettingsError("kcp deletes a binding's objects with it, so --keep-data works only on a fleet.");
  try {
    return await new Lifetime().run(async (signal) => {
      const home = await backend.findWorkspace(exported.workspace, signal);
      if (!home && !(flags.remove && flags.to)) throw noSuchWorkspace(backend, exported);
      const { workspaces, failures } =
        backend.type === 'kcp'
          ? await kcpTargets(backend, home?.path ?? exported.workspace, flags, signal)
          : fleetTargets(backend, exported.workspace, flags);
      if (workspaces.length + failures.length === 0) throw noneSelected(backend, flags);

      const names = [exported.workspace, home?.id, home?.path].filter((name) => name !== undefined);
      const tenants = workspaces.map((workspace) => new BindClient(workspace, { dryRun: flags.dryRun, signal }));
      const run = {
        backend,
        home,
        exported,
        reference: { workspaces: names, name: exported.name },
        tenants,
        flags,
        signal,
      };
      const results = [...failures, ...(await (home && !flags.remove ? bindAll(run, home) : removeAll(run)))];
      const failedCount = results.filter(({ outcome }) => outcome === failed).length;
      print(['', ...describeResults(results)]);
      if (failedCount > 0)
        console.error(`wildgate: ${failedCount} of ${pluralize(results.length, 'workspace')} failed.`);
      return failedCount === 0;
    });
  } catch (error) {
    throw error instanceof StatusError
      ? new SettingsError(`Cannot read the export's workspace. ${error.message}`)
      : error;
  } finally {
    (backend.type === 'kcp' ? backend.servers : backend.clusters).close();
  }
}

function noSuchWorkspace(backend: AnyBackend, { workspace }: ExportName): SettingsError {
  return new SettingsError(
    backend.type === 'kcp'
      ? `There is no workspace "${workspace}", or these credentials may not enter it. Give its whole path, such as root:org:home.`
      : `The kubeconfig has no workspace "${workspace}". It has: ${[...backend.clusters.workspaces.value.keys()].join(', ')}.`,
  );
}

function noneSelected({ type }: AnyBackend, { selector }: BindFlags): SettingsError {
  if (!selector) return new SettingsError("There is no workspace besides the export's own.");
  const where = type === 'kcp' ? 'the Workspace objects' : "the gateway's config: pass it with --config";
  return new SettingsError(`No workspace matches the selector. Labels come from ${where}.`);
}

const orFailure = <T>(tenant: BindClient, work: Promise<T>): Promise<T | Result> =>
  work.catch((error: unknown) => failure(tenant.name, messageOf(error)));

async function bindAll(
  { backend, exported, reference, tenants, flags, signal }: Run,
  home: Workspace,
): Promise<Result[]> {
  const provider = new BindClient(home, { signal });
  const found = await provider.find<APIExport>({ ...apiExports, name: exported.name });
  if (!found)
    throw new SettingsError(
      `Workspace ${provider.name} has no APIExport "${exported.name}". Apply the output of wildgate publish there.`,
    );
  const apiExport = withV1alpha2Spec(found);
  const onKcp = backend.type === 'kcp';
  const rbac = onKcp ? undefined : await readMemberRbac(provider, exported.name);
  const namespaces = tenantNamespacesOf(apiExport);
  print([
    ...describeExport(`${provider.name}/${exported.name}`, apiExport),
    ...namespaces.map((name) => `Each workspace gets the namespace ${name}, for its copy of the operator.`),
    ...(onKcp ? [] : describeRbac(exported.name, rbac)),
  ]);

  if (onKcp && !flags.dryRun) await awaitWebhookCopies(provider, exported.name, flags.timeout);

  const job = { apiExport, reference, path: provider.name, rbac, namespaces, onKcp, flags };
  return withProgress(
    tenants,
    ({ name }) => name,
    (tenant) => orFailure(tenant, bindWorkspace(tenant, job)),
  );
}

async function removeAll({ backend, home, exported, reference, tenants, flags, signal }: Run): Promise<Result[]> {
  const onKcp = backend.type === 'kcp';
  const binderState = binderStateReader(
    onKcp ? [] : [...new Set([backend.current, home?.upstream ?? backend.current])],
    signal,
  );
  const isStopped = (await binderState()) === 'stopped';
  const provider = home?.id ?? exported.workspace;
  const job: RemoveJob = {
    reference,
    provider,
    onKcp,
    flags,
    isStopped,
    binderState,
  };

  const planned = await Promise.all(tenants.map((tenant) => orFailure(tenant, planRemoval(tenant, job))));
  const failures = planned.filter((each) => 'outcome' in each);
  const removals = planned.filter((each) => 'tenant' in each);
  const bound = removals.filter(({ bindings }) => bindings.length > 0);
  if (bound.length > 0) print(describeRemovals(`${exported.workspace}/${exported.name}`, bound, flags, isStopped));
  const withRbacOnly = removals.filter(({ bindings, rbac }) => bindings.length === 0 && rbac.length > 0);
  if (withRbacOnly.length > 0)
    print([
      `These are not bound, and lose the gateway's ClusterRole and ClusterRoleBinding ${roleName(exported.name)}:`,
      ...withRbacOnly.map(({ tenant }) => `  ${tenant.name}`),
    ]);
  if (flags.dryRun) {
    const outcomeOf = (removal: Removal): string => (bound.includes(removal) ? 'would be unbound' : 'not bound');
    const notesOf = (removal: Removal): string[] =>
      withRbacOnly.includes(removal) ? ["The gateway's rights there would be removed."] : [];
    return [
      ...failures,
      ...removals.map((each) => ({ workspace: each.tenant.name, outcome: outcomeOf(each), notes: notesOf(each) })),
    ];
  }
  if (bound.length + withRbacOnly.length > 0 && !flags.yes) {
    if (!(await confirm('Go on?'))) throw new SettingsError('Nothing is changed.');
    // The gateway may have come back while the question was open.
    if (isStopped) job.isStopped = (await binderState()) === 'stopped';
  }

  const results = await withProgress(
    removals,
    ({ tenant }) => tenant.name,
    (each) => orFailure(each.tenant, remove(each, job)),
  );
  return [...failures, ...results];
}

function describeRemovals(
  fullName: string,
  removals: readonly Removal[],
  flags: BindFlags,
  isStopped: boolean,
): string[] {
  const contents = removals.flatMap((removal) => removal.contents);
  const count = describeCount(contents);
  const skipsFinalizers = flags.force && !flags.keepData;
  return [
    `Unbinding ${pluralize(removals.length, 'workspace')} from ${fullName} ${flags.keepData ? 'keeps' : 'deletes'} ${count}:`,
    ...table(removals.map((removal) => [removal.tenant.name, describeContents(removal.contents) || 'none'])),
    ...(isStopped ? ['No binder is running, so this command does its work.'] : []),
    ...(skipsFinalizers
      ? ["The operator's finalizers will be removed without running, so what they would clean up stays."]
      : []),
  ];
}
