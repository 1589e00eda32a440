import { logicalClusters } from '../../../lib/kube/kcp.ts';
import type { LogicalCluster, WorkspaceType } from '../../../lib/kube/kcp-shapes.ts';
import { condition } from './conditions.ts';
import { type DefaultBindings, ensureDefaultBindings } from './default-bindings.ts';
import { isDeletedWithCrd } from './deletion.ts';
import type { ReconcileContext } from './fleet.ts';
import type { Outcome } from './loop.ts';
import { outcomeOf, type Resolution, resolveType } from './reference.ts';

const finalizer = 'wildgate.dev/terminators';

interface Progress {
  phase: 'Initializing' | 'Ready' | 'Terminating';
  initializers?: string[];
  terminators?: string[];
}

/**
 * Moves a LogicalCluster through its phases, as its initializers and terminators remove their names from its status.
 */
export async function reconcileLogicalCluster(found: LogicalCluster, context: ReconcileContext): Promise<Outcome> {
  const { api, id } = context.cluster;
  // Terminators delete a cluster's content. Uninstalling the gateway's CRDs must not trigger them.
  const isNewlyDeleted = found.metadata.deletionTimestamp && found.status?.phase !== 'Terminating';
  if (isNewlyDeleted && (await isDeletedWithCrd(api, logicalClusters, found))) {
    if (found.metadata.finalizers?.includes(finalizer)) {
      const reason = 'the CRD of LogicalClusters was deleted';
      context.log.warn(
        { workspace: id, reason },
        'the binder lets a LogicalCluster go without running its terminators',
      );
    }
    await api.setFinalizer(logicalClusters, found, finalizer, false);
    return 'settled';
  }
  const defaults = found.metadata.deletionTimestamp ? undefined : await ensureDefaultBindings(found, context);
  const progress = progressOf(found, defaults);
  const { phase, initializers = [], terminators = [] } = progress;
  const terminating = phase === 'Terminating';
  const current = terminating
    ? found
    : await api.setFinalizer(logicalClusters, found, finalizer, terminators.length > 0);

  const [initializerTypes, terminatorTypes] = await Promise.all([
    resolveTypes(context, 'initializer', phase === 'Initializing' ? initializers : []),
    resolveTypes(context, 'terminator', terminators),
  ]);
  const fields = { ...progress, URL: context.externalUrl && `${context.externalUrl}/clusters/${id}` };
  const written = await api.setStatus(logicalClusters, current, fields, [
    condition('InitializersValid', ...initializerTypes.map(({ problem }) => problem)),
    condition('TerminatorsValid', ...terminatorTypes.map(({ problem }) => problem)),
    ...(defaults?.conditions ?? []),
  ]);
  if (terminating && terminators.length === 0) await api.setFinalizer(logicalClusters, written, finalizer, false);
  const outcome = outcomeOf([...initializerTypes, ...terminatorTypes, ...(defaults?.resolutions ?? [])]);
  return defaults?.isRefused ? 'blocked' : outcome;
}

/**
 * The next phase, and who it waits for. Initializers and terminators are copied from the spec once, with the first
 * phase.
 */
function progressOf({ metadata, spec, status }: LogicalCluster, defaults: DefaultBindings | undefined): Progress {
  const { initializers: named, terminators } = status?.phase
    ? status
    : { initializers: distinct(spec?.initializers), terminators: distinct(spec?.terminators) };
  const finished = defaults?.finishedInitializers ?? [];
  const initializers = finished.length > 0 ? distinct(named?.filter((name) => !finished.includes(name))) : named;
  const waiting = status?.phase !== 'Ready' && (Boolean(initializers?.length) || defaults?.isPending);
  const phase = metadata.deletionTimestamp ? 'Terminating' : waiting ? 'Initializing' : 'Ready';
  return { phase, initializers, terminators };
}

const distinct = (names: readonly string[] = []): string[] | undefined =>
  names.length > 0 ? [...new Set(names)] : undefined;

function resolveTypes(
  context: ReconcileContext,
  role: 'initializer' | 'terminator',
  names: readonly string[],
): Promise<Resolution<WorkspaceType>[]> {
  return Promise.all(
    names.map(async (name): Promise<Resolution<WorkspaceType>> => {
      const type = await resolveType(context, name);
      if (type.state !== 'granted' || type.object.spec?.[role]) return type;
      if (role === 'initializer' && type.object.spec?.defaultAPIBindings?.length) return type;
      const message = `WorkspaceType ${name} has no ${role}. Set its spec.${role} to true.`;
      return { state: 'missing', problem: { reason: 'WorkspaceTypeInvalid', message } };
    }),
  );
}
