/** Reads the marked objects of the fleet's clusters, for one reconcile. */
import type { CopyRoute, Sources } from '../../webhooks/copies.ts';
import { type MarkedObject, type MarkedType, markedTypes, sourcesFor } from '../../webhooks/marked.ts';
import type { Cluster, ReconcileContext } from './fleet.ts';
import { NotSynced } from './inputs.ts';

/**
 * The marked objects of one kind, as last seen. Without `objects` the binder may not read them or, if there is a
 * `failure`, has never been able to.
 */
export function readMarked(
  cluster: Cluster,
  type: MarkedType,
  { inputs }: ReconcileContext,
): { objects?: readonly MarkedObject[]; failure?: string } {
  const { objects, failure, forbidden } = inputs.read(cluster.marked[type], (state) => state);
  if (forbidden) return {};
  if (objects) return { objects };
  if (failure === undefined) throw new NotSynced('the first list is under way');
  return { failure };
}

export interface ReadSources {
  /** Empty for a kind that is unread. */
  sources: Sources;
  /** The kinds whose sources are not known. Their copies must stay as they are. */
  unread: MarkedType[];
  /** Whether a kind is unread for another reason than the binder's rights. */
  isDown: boolean;
}

export function readSources(provider: Cluster, exportName: string, context: ReconcileContext): ReadSources {
  const read = new Map(markedTypes.map((type) => [type, readMarked(provider, type, context)]));
  // Policies and their bindings mean nothing without each other.
  const needs = (type: MarkedType): MarkedType[] => (type.startsWith('policy') ? ['policy', 'policyBinding'] : [type]);
  const unread = markedTypes.filter((type) => needs(type).some((needed) => !read.get(needed)?.objects));
  const of = (type: MarkedType): MarkedObject[] =>
    unread.includes(type) ? [] : sourcesFor(exportName, read.get(type)?.objects ?? []);
  return {
    sources: {
      mutating: of('mutating'),
      validating: of('validating'),
      policy: of('policy'),
      policyBinding: of('policyBinding'),
    },
    unread,
    isDown: [...read.values()].some(({ failure }) => failure !== undefined),
  };
}

/** How this cluster calls the provider's webhooks, or undefined if the gateway does not relay them. */
export function routeFor(provider: Cluster, { cluster, inputs, webhooks }: ReconcileContext): CopyRoute | undefined {
  if (!webhooks?.providers.includes(provider.id)) return undefined;
  return { relay: inputs.read(webhooks.relay, (relay) => relay), provider: provider.id, sender: cluster.id };
}
