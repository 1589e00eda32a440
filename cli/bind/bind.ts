/** Binds one workspace, and waits until the binding is ready. */
import { accept, type Acceptance } from '../../lib/kube/accepting.ts';
import { isSameClaim } from '../../lib/kube/claims.ts';
import { apiBindings } from '../../lib/kube/kcp.ts';
import type { APIBinding, APIExport, Condition } from '../../lib/kube/kcp-shapes.ts';
import { versionsOf } from '../../lib/kube/kinds.ts';
import { hasCode, messageOf } from '../../lib/kube/status.ts';
import { falseConditionMessages } from '../doctor/wording.ts';
import type { BindClient, ExportReference } from './client.ts';
import { deleteRbac, ensureMemberRbac, type MemberRbac, type RbacCopy, roleName } from './member-rbac.ts';
import { ensureNamespaces } from './namespaces.ts';
import { type BindFlags, failed, failure, type Result } from './options.ts';

export interface BindJob {
  apiExport: APIExport;
  reference: ExportReference;
  /** The export's workspace, as new bindings name it. */
  path: string;
  rbac: MemberRbac | undefined;
  /** Those that each tenant must have. */
  namespaces: string[];
  onKcp: boolean;
  flags: BindFlags;
}

/** kcp refuses a binding until it has copied a new export between shards, and the binder retries every 5 s. */
const settlingMs = 8000;
/** Waiting does not help with these, once they have outlasted `settlingMs`. */
const lastingReasons = new Set([
  'APIExportNotFound',
  'APIResourceSchemaInvalid',
  'Forbidden',
  'NamingConflicts',
  'SchemaChangeHeldBack',
  'WebhookNameTaken',
  'WebhookRefused',
  'WebhooksForbidden',
  'WebhooksNotAllowed',
]);

const noBinder = 'Run the gateway with --manage-fleet, and with this cluster in its kubeconfig.';

export async function bindWorkspace(tenant: BindClient, job: BindJob): Promise<Result> {
  const { rbac, flags } = job;
  const created: RbacCopy[] = [];
  let written: Written;
  try {
    written = await writeBinding(tenant, job, created);
  } catch (error) {
    return failure(tenant.name, messageOf(error), ...(await takeBack(tenant, job, created)));
  }
  const { isNew, isRbacChanged, newNamespaces, binding, isChanged, accepted, kept } = written;
  const notes = [
    ...(!isNew && accepted.length > 0 ? [`Newly accepted: ${accepted.join(', ')}.`] : []),
    ...(!isNew && rbac && isRbacChanged ? ["The gateway's rights there follow the export's."] : []),
    ...(isNew ? [] : newNamespaces.map((name) => `It lacked the operator's namespace ${name}.`)),
    ...kept.map((text) => `The claim on ${text}.`),
  ];
  const change = isNew ? 'bound' : isChanged || isRbacChanged || newNamespaces.length > 0 ? 'updated' : undefined;
  if (flags.dryRun) return { workspace: tenant.name, outcome: change ? `would be ${change}` : 'unchanged', notes };
  const problems = await waitUntilReady(tenant, binding.metadata.name, job);
  const outcome = problems.length > 0 ? failed : (change ?? 'unchanged');
  return { workspace: tenant.name, outcome, notes: [...problems, ...notes] };
}

/** Deletes the rights that this run gave for a binding that it could not make. Gives a note if they stay. */
async function takeBack(
  tenant: BindClient,
  { reference, flags }: BindJob,
  created: readonly RbacCopy[],
): Promise<string[]> {
  if (flags.dryRun || created.length === 0) return [];
  try {
    // A write whose answer was lost may have been stored, and a bound workspace needs the rights.
    const isBound = (await tenant.bindings())?.some((binding) => tenant.isBindingTo(reference, binding));
    if (!isBound) await deleteRbac(tenant, created);
    return [];
  } catch (error) {
    return [`The gateway's rights ${roleName(reference.name)} stay there until --remove: ${messageOf(error)}`];
  }
}

type Written = Acceptance & { isNew: boolean; isRbacChanged: boolean; newNamespaces: string[] };

async function writeBinding(
  tenant: BindClient,
  { apiExport, reference, path, rbac, namespaces, onKcp, flags }: BindJob,
  created: RbacCopy[],
): Promise<Written> {
  let isRbacChanged = false;
  const newNamespaces: string[] = [];
  let refusal: unknown;
  for await (const _ of tenant.attempts(Math.min(settlingMs, flags.timeout * 1000))) {
    const bindings = await tenant.bindings();
    // A gateway that has just started is still installing the kind.
    refusal = new Error(`It does not serve APIBindings. ${noBinder}`);
    if (!bindings) continue;
    const current = bindings.find((binding) => tenant.isBindingTo(reference, binding));
    if (current?.metadata.deletionTimestamp)
      throw new Error(`Its APIBinding "${current.metadata.name}" is being deleted. Bind again when it is gone.`);
    const taken = bindings.map(({ metadata }) => metadata.name);
    const acceptance = accept(apiExport, { path, current, taken, overwrite: flags.overwrite });
    const { binding, isChanged } = acceptance;
    try {
      // The rights come first: a member that refuses the gateway counts as down, and fails every tenant's lists.
      if (rbac && (await ensureMemberRbac(tenant, rbac, created))) isRbacChanged = true;
      newNamespaces.push(...(await ensureNamespaces(tenant, namespaces)));
      if (!current) await tenant.write('POST', apiBindings, binding);
      else if (isChanged) await tenant.write('PATCH', { ...apiBindings, name: current.metadata.name }, binding);
      return { ...acceptance, isNew: !current, isRbacChanged, newNamespaces };
    } catch (error) {
      if (!hasCode(error, 409) && !(onKcp && hasCode(error, 403))) throw error;
      refusal = error;
    }
  }
  throw refusal;
}

/** Gives the reasons why the binding did not become ready, if it did not. */
async function waitUntilReady(
  tenant: BindClient,
  name: string,
  { apiExport, onKcp, flags }: BindJob,
): Promise<string[]> {
  let problems: string[] = [];
  for await (const elapsedMs of tenant.attempts(flags.timeout * 1000)) {
    let binding: APIBinding | undefined;
    try {
      binding = await tenant.find<APIBinding>({ ...apiBindings, name });
    } catch (error) {
      if (!hasCode(error, 429, 503)) throw error;
      problems = [messageOf(error)];
      continue;
    }
    if (!binding) return [`Its APIBinding "${name}" was deleted meanwhile.`];
    const conditions = binding.status?.conditions ?? [];
    const obstacles = conditions.filter(isObstacle);
    if (obstacles.length === 0 && isCurrent(binding, apiExport)) {
      if (await isServed(tenant, apiExport)) return [];
      problems = ['It is bound, but does not serve all of the kinds yet.'];
      continue;
    }
    problems = falseConditionMessages(conditions);
    if (elapsedMs > settlingMs && obstacles.some(({ reason = '' }) => lastingReasons.has(reason))) return problems;
    if (problems.length === 0) problems = [`Nothing has acted on APIBinding "${name}".${onKcp ? '' : ` ${noBinder}`}`];
  }
  return [`It is not ready after ${flags.timeout} s.`, ...problems];
}

/** kcp reports a binding as ready a moment before it serves the kinds, and a script's next command would get 404. */
async function isServed(tenant: BindClient, { spec }: APIExport): Promise<boolean> {
  const { kinds } = await tenant.workspace.discoveryCache.all(0);
  const probes = (spec?.resources ?? []).map(async ({ group, name: resource }) => {
    const [kind] = versionsOf(kinds, { group, resource });
    // Any answer but 404 shows that the kind is there, even if this user may not read it.
    return kind && (await tenant.find(kind, { limit: '1' }).catch(() => true));
  });
  return (await Promise.all(probes)).every(Boolean);
}

/** An answer to a claim that the export no longer makes harms nothing. */
const isObstacle = ({ status, reason }: Condition): boolean =>
  status === 'False' && reason !== 'InvalidPermissionClaims';

/** Whether the status is that of this release of the export and of these answers. It names no generation. */
function isCurrent({ spec, status }: APIBinding, apiExport: APIExport): boolean {
  const { resources = [], permissionClaims: claims = [] } = apiExport.spec ?? {};
  const accepted = (spec.permissionClaims ?? []).filter(
    (answer) => answer.state === 'Accepted' && claims.some((claim) => isSameClaim(claim, answer)),
  );
  return (
    status?.phase === 'Bound' &&
    resources.every(({ schema }) => status.boundResources?.some((bound) => bound.schema?.name === schema)) &&
    accepted.every((answer) => status.appliedPermissionClaims?.some((applied) => isSameClaim(applied, answer)))
  );
}
