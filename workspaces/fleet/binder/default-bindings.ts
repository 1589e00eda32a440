/** Creates the APIBindings that the types of a LogicalCluster list in `defaultAPIBindings`. */
import { accept, isHandWritten } from '../../../lib/kube/accepting.ts';
import { apiBindings } from '../../../lib/kube/kcp.ts';
import type { APIBinding, APIExport, Condition, LogicalCluster } from '../../../lib/kube/kcp-shapes.ts';
import type { WorkspaceId } from '../../../lib/kube/resource.ts';
import { hasCode } from '../../../lib/kube/status.ts';
import { condition, type Problem } from './conditions.ts';
import type { ReconcileContext } from './fleet.ts';
import { NotSynced } from './inputs.ts';
import { exportTarget, type Resolution, resolve, resolveType } from './reference.ts';

/** kcp's own name for a LogicalCluster's type. */
const typeAnnotation = 'internal.tenancy.kcp.io/type';
const initialized = 'APIBindingsInitialized';
const reconciled = 'APIBindingsReconciled';
const notCreated = 'APIBindingErrors';

export interface DefaultBindings {
  /** The cluster must not become Ready yet. */
  isPending: boolean;
  /** The cluster refused a binding, which may change with no event that the binder sees. */
  isRefused: boolean;
  /** Types that have bindings and no initializer, once those are bound. No controller would remove their names. */
  finishedInitializers: string[];
  conditions: Condition[];
  resolutions: Resolution<unknown>[];
}

/**
 * As on kcp, a cluster gets its bindings while it initializes, and afterwards only those of types that say `Maintain`.
 * It needs `use` on the type, and `bind` on each export. Bindings give a type's owner whatever access it asks for, so
 * an initializer's type counts only until the cluster is Ready, and a terminator's never.
 */
export async function ensureDefaultBindings(
  { metadata, spec, status }: LogicalCluster,
  context: ReconcileContext,
): Promise<DefaultBindings> {
  const declared = metadata.annotations?.[typeAnnotation];
  const isInitializing = status?.phase !== 'Ready';
  const initializers = isInitializing ? (spec?.initializers ?? []) : [];
  const names = new Set([...(declared ? [declared] : []), ...initializers]);
  const resolutions: Resolution<unknown>[] = [];
  const problems: (Problem | undefined)[] = [];
  const finishedInitializers: string[] = [];

  for (const name of names) {
    const type = await resolveType(context, name);
    if (type.state !== 'granted') {
      // The other conditions report a missing initializer.
      if (isInitializing && (name === declared || type.state === 'unknown')) {
        resolutions.push(type);
        problems.push(type.problem);
      }
      continue;
    }
    const { defaultAPIBindings = [], defaultAPIBindingLifecycle, initializer } = type.object.spec ?? {};
    const maintains = defaultAPIBindingLifecycle === 'Maintain';
    if (defaultAPIBindings.length === 0 || !(isInitializing || maintains)) continue;
    const found: (Problem | undefined)[] = [];
    for (const { path, export: exportName = '' } of defaultAPIBindings) {
      const exported = await resolve(context, exportTarget, path || type.provider.id, exportName);
      resolutions.push(exported);
      found.push(
        exported.state === 'granted'
          ? await ensureBinding(exported.provider.id, exported.object, maintains, context)
          : exported.problem,
      );
    }
    problems.push(...found);
    if (!initializer && !found.some(Boolean)) finishedInitializers.push(name);
  }

  const type = isInitializing ? initialized : reconciled;
  const isReported = problems.length > 0 || status?.conditions?.some((other) => other.type === type);
  return {
    isPending: problems.some(Boolean),
    isRefused: problems.some((problem) => problem?.reason === notCreated),
    finishedInitializers,
    conditions: isReported ? [condition(type, ...problems)] : [],
    resolutions,
  };
}

/** Gives the reason why the cluster is not bound to the export yet, if it is not. */
async function ensureBinding(
  provider: WorkspaceId,
  apiExport: APIExport,
  maintains: boolean,
  { cluster, inputs }: ReconcileContext,
): Promise<Problem | undefined> {
  const byName = inputs.read(cluster.bindings, (state) => state.byName);
  if (!byName) throw new NotSynced('the APIBindings have not been listed');
  const isToExport = ({ spec }: APIBinding): boolean =>
    spec?.reference?.export?.name === apiExport.metadata.name &&
    (spec.reference.export.path || cluster.id) === provider;
  const current = [...byName.values()].find(isToExport);
  const { binding, isChanged } = accept(apiExport, { path: provider, current, taken: [...byName.keys()] });
  const { name } = binding.metadata;
  try {
    if (!current) await cluster.api.create(apiBindings, binding);
    else if (maintains && isChanged && !isHandWritten(current) && !current.metadata.deletionTimestamp)
      await cluster.api.patch(apiBindings, binding);
  } catch (error) {
    if (!hasCode(error, 400, 403, 422)) throw error;
    return { reason: notCreated, message: `This cluster refuses the binder's APIBinding "${name}": ${error.message}.` };
  }
  if (current?.status?.phase === 'Bound') return undefined;
  return { reason: 'WaitingOnAPIBindings', message: `APIBinding "${name}" is not bound yet. Its conditions say why.` };
}
