import * as kcp from '../../../lib/kube/kcp.ts';
import { derive, forEachKey, type Live } from '../../../lib/async/live.ts';
import type {
  APIBinding,
  APIExport,
  APIExportEndpointSlice,
  APIResourceSchema,
  Crd,
  LogicalCluster,
  WorkspaceType,
} from '../../../lib/kube/kcp-shapes.ts';
import type { WorkspaceId } from '../../../lib/kube/resource.ts';
import { withV1alpha2Spec } from '../../../lib/kube/v1alpha1.ts';
import type { Log } from '../../../lib/log.ts';
import type { Upstream } from '../../../upstream/upstream.ts';
import type { RelayAddress } from '../../webhooks/copies.ts';
import { followMarked, type MarkedCollection, type MarkedType, markedTypes } from '../../webhooks/marked.ts';
import { type AccessReviewer, accessReviewerFor } from './access-review.ts';
import { Api } from './api.ts';
import { type Collection, watchCollection } from './collection.ts';
import type { Problem } from './conditions.ts';
import type { Inputs } from './inputs.ts';
import { crdKeys } from './metadata.ts';

/** One cluster, as the binder that holds the Lease sees it. */
export interface Cluster {
  id: WorkspaceId;
  upstream: Upstream;
  api: Api;
  /** Asks another cluster whether this one may `bind` or `use` something there. */
  reviewAccess: AccessReviewer;
  /**
   * The first error with which this cluster rejected each schema. The wording varies between tries, and would rewrite
   * the binding's status each time.
   */
  schemaRejections: WeakMap<APIResourceSchema, Problem>;
  schemas: Collection<APIResourceSchema>;
  exports: Collection<APIExport>;
  slices: Collection<APIExportEndpointSlice>;
  bindings: Collection<APIBinding>;
  boundCrds: Collection<Crd>;
  types: Collection<WorkspaceType>;
  logicalClusters: Collection<LogicalCluster>;
  /** Its exports' webhooks and policies, and the copies of those of other clusters. */
  marked: Record<MarkedType, MarkedCollection>;
  /** Aborts when the binder stops working on this cluster. */
  signal: AbortSignal;
}

export type Fleet = Live<ReadonlyMap<WorkspaceId, Cluster>>;

/** What a reconciler gets for one reconcile of one object in `cluster`. */
export interface ReconcileContext {
  cluster: Cluster;
  fleet: Fleet;
  inputs: Inputs;
  isLeftOut: ((id: WorkspaceId) => boolean) | undefined;
  externalUrl: string | undefined;
  webhooks: RelayedWebhooks | undefined;
  recheckMs: number;
  log: Log;
}

export interface RelayedWebhooks {
  /** The clusters whose webhooks and policies are installed in those that bind their exports. */
  providers: readonly WorkspaceId[];
  relay: Live<RelayAddress>;
}

export const boundCrdSelector = `${crdKeys.purpose}=binding`;

/** Watches every cluster, for as long as it is in the fleet with the same server. */
export function watchFleet(
  upstreams: Live<ReadonlyMap<WorkspaceId, Upstream>>,
  recheckMs: number,
  signal: AbortSignal,
): Fleet {
  const ids = derive(upstreams, (current) => new Map(Array.from(current, ([id, upstream]) => [upstream, id])));
  const clusters = forEachKey(
    derive(ids, (current) => [...current.keys()]),
    (upstream, watching) => watchCluster(ids.value.get(upstream) as WorkspaceId, upstream, recheckMs, watching),
    signal,
  );
  return derive(clusters, (current) => new Map(Array.from(current.values(), (cluster) => [cluster.id, cluster])));
}

function watchCluster(id: WorkspaceId, upstream: Upstream, recheckMs: number, signal: AbortSignal): Cluster {
  const marked = markedTypes.map((type) => [type, followMarked(upstream, type, { recheckMs, signal })]);
  return {
    id,
    upstream,
    api: new Api(upstream, signal),
    reviewAccess: accessReviewerFor(id, signal),
    schemaRejections: new WeakMap(),
    schemas: watchCollection(upstream, kcp.apiResourceSchemas, { signal }),
    exports: watchCollection(upstream, kcp.apiExports, { signal }, withV1alpha2Spec),
    slices: watchCollection(upstream, kcp.endpointSlices, { signal }),
    bindings: watchCollection(upstream, kcp.apiBindings, { signal }),
    boundCrds: watchCollection(upstream, kcp.crds, { labelSelector: boundCrdSelector, signal }),
    types: watchCollection(upstream, kcp.workspaceTypes, { signal }),
    logicalClusters: watchCollection(upstream, kcp.logicalClusters, { name: kcp.logicalClusterName, signal }),
    marked: Object.fromEntries(marked) as Cluster['marked'],
    signal,
  };
}

export const findCluster = ({ fleet, inputs }: ReconcileContext, id: WorkspaceId): Cluster | undefined =>
  inputs.read(fleet, (clusters) => clusters.get(id));
