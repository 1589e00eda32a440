/** Unbinds one workspace: its objects go while the operator still has access, then the binding, then the gateway's rights. */
import { apiBindings } from '../../lib/kube/kcp.ts';
import type { APIBinding } from '../../lib/kube/kcp-shapes.ts';
import type { GroupVersionResource } from '../../lib/kube/resource.ts';
import { hasCode, messageOf } from '../../lib/kube/status.ts';
import type { BinderState } from './binder-state.ts';
import {
  boundCrds,
  boundResources,
  type Contents,
  contentsOf,
  countOf,
  describeContents,
  describeCount,
} from './bound-kinds.ts';
import type { BindClient, ExportReference } from './client.ts';
import { deleteRbac, findMemberRbac, type RbacCopy } from './member-rbac.ts';
import type { BindFlags, Result } from './options.ts';
import { exportRefusalTest, refuserOf } from './refusal.ts';
import { deleteCrds, release, removeAdmission } from './without-binder.ts';

export interface RemoveJob {
  reference: ExportReference;
  /** The id of the export's workspace. */
  provider: string;
  onKcp: boolean;
  flags: BindFlags;
  /** No binder is running, so none is waited for. */
  isStopped: boolean;
  binderState: () => Promise<BinderState>;
}

/** What a removal would delete in one workspace. */
export interface Removal {
  tenant: BindClient;
  bindings: { binding: APIBinding; resources: GroupVersionResource[] }[];
  contents: Contents[];
  /** The gateway's rights there for this export. */
  rbac: RbacCopy[];
}

/** A running binder has acted on a deleted binding well within this time. */
const binderPatienceMs = 5000;

export async function planRemoval(
  tenant: BindClient,
  { reference, provider, onKcp, isStopped, flags }: RemoveJob,
): Promise<Removal> {
  const bindings: Removal['bindings'] = [];
  for (const binding of (await tenant.bindings()) ?? []) {
    if (!tenant.isBindingTo(reference, binding)) continue;
    if (flags.keepData && (await boundCrds(tenant, binding)).some(({ metadata }) => metadata.deletionTimestamp))
      throw new Error('Its CRDs are being deleted already, so its data cannot be kept.');
    bindings.push({ binding, resources: await boundResources(tenant, binding, onKcp) });
  }
  const resources = bindings.flatMap((each) => each.resources);
  const contents = await contentsOf(tenant, resources);
  if (isStopped && !flags.force && !flags.keepData) refuseFinalizers(contents);
  const rbac = onKcp ? [] : await findMemberRbac(tenant, provider, reference.name);
  return { tenant, bindings, contents, rbac };
}

/** The gateway may only be restarting, and a deletion that has begun cannot be taken back. */
function refuseFinalizers(contents: readonly Contents[]): void {
  const held = describeContents(
    contents.map((each) => ({ ...each, objects: each.objects.filter(({ metadata }) => metadata.finalizers?.length) })),
  );
  if (held)
    throw new Error(
      `No binder is running, so the finalizers of ${held} may never run. Nothing is changed. Start the gateway and try again, or skip them with --force.`,
    );
}

export async function remove({ tenant, bindings, contents, rbac }: Removal, job: RemoveJob): Promise<Result> {
  const { keepData, force } = job.flags;
  const notes = new Set<string>();
  for (const { binding, resources } of bindings) {
    if (!keepData && !force) await deleteObjects(tenant, binding, resources, job, notes);
    await deleteBinding(tenant, binding, resources, job, notes);
  }
  await deleteRbac(tenant, rbac);
  if (bindings.length === 0)
    return {
      workspace: tenant.name,
      outcome: 'not bound',
      notes: rbac.length > 0 ? ["The gateway's rights there are removed."] : [],
    };
  const count = describeCount(contents);
  return { workspace: tenant.name, outcome: `unbound, ${count} ${keepData ? 'kept' : 'deleted'}`, notes: [...notes] };
}

/** Deletes the objects, also those that the operator makes meanwhile, and waits until their finalizers have run. */
async function deleteObjects(
  tenant: BindClient,
  binding: APIBinding,
  resources: readonly GroupVersionResource[],
  { flags, onKcp, provider }: RemoveJob,
  notes: Set<string>,
): Promise<void> {
  let contents: Contents[] = [];
  for await (const _ of tenant.attempts(flags.timeout * 1000)) {
    contents = await contentsOf(tenant, resources);
    if (countOf(contents) === 0) return;
    const deletions = contents.flatMap(({ resource, objects }) =>
      objects.filter(({ metadata }) => !metadata.deletionTimestamp).map((object) => tenant.delete(resource, object)),
    );
    const refusals = (await Promise.allSettled(deletions)).flatMap((each): unknown[] =>
      each.status === 'rejected' ? [each.reason] : [],
    );
    if (refusals.length === 0) continue;
    const isExports = await exportRefusalTest(tenant, binding, { onKcp, isProvider: tenant.workspace.id === provider });
    const other = refusals.find((refusal) => !isExports(refusal));
    if (other) throw new Error(`It stays bound, because an object could not be deleted: ${messageOf(other)}`);
    // A provider must not be able to keep a tenant. Deleting the binding deletes its objects without asking webhooks.
    return void notes.add(
      `Some objects went with the binding, because deleting them first failed: ${messageOf(refusals[0])}`,
    );
  }
  throw new Error(`${stillThere(contents, flags)} The workspace stays bound. ${howToGoOn}`);
}

const stillThere = (contents: readonly Contents[], { timeout }: BindFlags): string =>
  `After ${timeout} s it still has ${describeContents(contents)}, whose finalizers have not been removed.`;

const howToGoOn = 'Start the operator and try again, or skip its finalizers with --force.';

async function deleteBinding(
  tenant: BindClient,
  binding: APIBinding,
  resources: readonly GroupVersionResource[],
  job: RemoveJob,
  notes: Set<string>,
): Promise<void> {
  const { onKcp, isStopped, flags } = job;
  const { name, uid } = binding.metadata;
  // An orphaning deletion takes their owner references away, and with those the way to recognize them.
  if (!onKcp && flags.keepData) await removeAdmission(tenant, binding);
  if (!binding.metadata.deletionTimestamp)
    await tenant.delete(apiBindings, binding, flags.keepData ? 'Orphan' : 'Background');

  let isWithoutBinder = !onKcp && (isStopped || flags.force);
  for await (const elapsedMs of tenant.attempts(flags.timeout * 1000)) {
    const current = await tenant.find<APIBinding>({ ...apiBindings, name });
    if (!current || current.metadata.uid !== uid) return;
    if (!onKcp && !isWithoutBinder && elapsedMs > binderPatienceMs && (await isUnattended(current, job))) {
      isWithoutBinder = true;
      notes.add('No binder acted on the deleted binding, so this command did its work.');
    }
    if (isWithoutBinder) await removeAdmission(tenant, current);
    if (isWithoutBinder && (flags.keepData || (await deleteCrds(tenant, current)))) await release(tenant, current);
    else if (flags.force) await skipFinalizers(tenant, resources, notes);
  }
  const contents = flags.keepData ? [] : await contentsOf(tenant, resources);
  throw new Error(
    describeContents(contents)
      ? `${stillThere(contents, flags)} Its APIBinding "${name}" goes when they do. ${howToGoOn}`
      : `After ${flags.timeout} s its APIBinding "${name}" is still being deleted. Look at its finalizers and conditions.`,
  );
}

/** A binder that has seen the deletion releases the binding, or says in a condition what it waits for. */
const isUnattended = async ({ status }: APIBinding, { binderState }: RemoveJob): Promise<boolean> =>
  !status?.conditions?.some(({ type }) => type === 'BindingResourceDeleteSuccess') ||
  (await binderState()) === 'stopped';

async function skipFinalizers(
  tenant: BindClient,
  resources: readonly GroupVersionResource[],
  notes: Set<string>,
): Promise<void> {
  for (const { resource, objects } of await contentsOf(tenant, resources)) {
    const held = objects.filter(({ metadata }) => metadata.deletionTimestamp && metadata.finalizers?.length);
    for (const finalizer of held.flatMap(({ metadata }) => metadata.finalizers ?? []))
      notes.add(`The finalizer ${finalizer} did not run.`);
    // An API server goes on calling a webhook for a moment after its configuration is deleted.
    await Promise.all(held.map((object) => tenant.removeFinalizers(resource, object))).catch((error: unknown) => {
      if (!hasCode(error, 400, 429, 500, 503) && !refuserOf(error).webhook) throw error;
    });
  }
}
