/** The fleet's controller: it gives plain clusters kcp's exports, bindings and lifecycles. */
import { type Clock, Lifetime } from '../../../lib/async/clock.ts';
import { derive, forEachKey, type Live } from '../../../lib/async/live.ts';
import { apiBindings, apiExports, endpointSlices, logicalClusters, workspaceTypes } from '../../../lib/kube/kcp.ts';
import type { GroupResource, WorkspaceId } from '../../../lib/kube/resource.ts';
import type { Log } from '../../../lib/log.ts';
import type { Upstream } from '../../../upstream/upstream.ts';
import { whileLeading } from '../../lease.ts';
import { sweepAdmission } from './admission.ts';
import { reconcileBinding } from './binding.ts';
import type { Collection } from './collection.ts';
import { reconcileSlice, reconcileType } from './endpoints.ts';
import { reconcileExport } from './export.ts';
import { type Cluster, type Fleet, type ReconcileContext, type RelayedWebhooks, watchFleet } from './fleet.ts';
import type { Inputs } from './inputs.ts';
import { keepInstalled } from './install.ts';
import { reconcileLogicalCluster } from './logical-cluster.ts';
import { type Outcome, reconcileLoop } from './loop.ts';

export interface BinderOptions {
  /** An `Upstream` is replaced only when its server changes. */
  clusters: Live<ReadonlyMap<WorkspaceId, Upstream>>;
  /** Whether a cluster is missing from `clusters` only because it is broken. Its exports must not count as deleted. */
  isLeftOut?: (id: WorkspaceId) => boolean;
  /** The cluster that holds the Lease. */
  home: WorkspaceId;
  /** How often the rights to `bind` and `use` are reviewed again. */
  recheckMs: number;
  /** The gateway's URL, for statuses. Without it they hold no URLs. */
  externalUrl?: string;
  /** Without it, no cluster's webhooks and policies are installed. */
  webhooks?: RelayedWebhooks;
  clock: Clock;
  log: Log;
  signal: AbortSignal;
}

export const binderLease = { namespace: 'kube-system', name: 'wildgate-binder' };

/**
 * Installs the fleet's kinds in every cluster and, while it holds the Lease, reconciles their objects.
 * Never rejects. Resolves after `signal` aborts and the Lease is released.
 */
export function runBinder(options: BinderOptions): Promise<void> {
  const { clusters } = options;
  forEachKey(valuesOf(clusters), (upstream, signal) => keepInstalled(upstream, { ...options, signal }), options.signal);

  return whileLeading({ ...options, lease: binderLease, holder: 'the binder', home: () => homeOf(options) }, (term) => {
    const fleet = watchFleet(clusters, options.recheckMs, term);
    forEachKey(valuesOf(fleet), (cluster, signal) => reconcileCluster(cluster, fleet, { ...options, signal }), term);
  });
}

const valuesOf = <T>(map: Live<ReadonlyMap<WorkspaceId, T>>): Live<T[]> => derive(map, (all) => [...all.values()]);

function homeOf({ clusters, home }: BinderOptions): Upstream {
  const upstream = clusters.value.get(home);
  if (!upstream) throw new Error(`home (${home}) is not in the fleet; put its context back in the kubeconfig`);
  return upstream;
}

/** Every object has a loop of its own, so that none can hold up another. */
function reconcileCluster(cluster: Cluster, fleet: Fleet, options: BinderOptions): void {
  const externalUrl = options.externalUrl?.replace(/\/+$/, '');
  const { isLeftOut, webhooks, recheckMs, log } = options;
  const contextWith = (inputs: Inputs): ReconcileContext => ({
    cluster,
    fleet,
    inputs,
    isLeftOut,
    externalUrl,
    webhooks,
    recheckMs,
    log,
  });

  function reconcileAll<T>(
    { resource }: GroupResource,
    collection: Collection<T>,
    reconcile: (object: T, context: ReconcileContext) => Promise<Outcome>,
  ): void {
    const subject = { workspace: cluster.id, resource };
    logFailures(subject, collection, options);
    const startLoop = (name: string, signal: AbortSignal): void => {
      const reconcileLatest = async (inputs: Inputs): Promise<Outcome> => {
        const object = inputs.find(collection, name);
        return object ? reconcile(object, contextWith(inputs)) : 'settled';
      };
      void reconcileLoop({ ...subject, name }, reconcileLatest, { ...options, signal });
    };
    const names = derive(collection, ({ byName }) => [...(byName?.keys() ?? [])]);
    forEachKey(names, startLoop, options.signal);
  }

  reconcileAll(apiExports, cluster.exports, reconcileExport);
  reconcileAll(endpointSlices, cluster.slices, reconcileSlice);
  reconcileAll(apiBindings, cluster.bindings, reconcileBinding);
  reconcileAll(workspaceTypes, cluster.types, reconcileType);
  reconcileAll(logicalClusters, cluster.logicalClusters, reconcileLogicalCluster);
  void reconcileLoop(
    { workspace: cluster.id, resource: 'webhooks' },
    (inputs) => sweepAdmission(contextWith(inputs)),
    options,
  );
}

function logFailures(subject: object, collection: Collection<unknown>, { log, signal }: BinderOptions): void {
  const unsubscribe = collection.subscribe(() => {
    const reason = collection.value.failure;
    if (reason !== undefined) log.warn({ ...subject, reason }, 'the binder cannot watch a resource, and will retry');
  });
  new Lifetime(signal).defer(unsubscribe);
}
