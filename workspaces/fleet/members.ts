/** Exports and lifecycles on a fleet. */
import { noSuchVirtualWorkspace } from '../../lib/kube/errors.ts';
import { shapes } from '../../lib/kube/kcp-shapes.ts';
import {
  type APIBinding,
  apiBindings,
  apiExports,
  type KubeObject,
  type LogicalCluster,
  logicalClusterName,
  logicalClusters,
  orphanFinalizer,
  workspaceTypes,
} from '../../lib/kube/kcp.ts';
import { combine, derive, eachOf, type Live } from '../../lib/async/live.ts';
import type { Log } from '../../lib/log.ts';
import type { Lifecycle } from '../../lib/kube/url.ts';
import { type Definition, followExport, followType } from '../virtual/home-objects.ts';
import { exportGrant } from '../grants/export.ts';
import type { Grant } from '../grants/grant.ts';
import { isWaitingFor, lifecycleBaseline, lifecycleGrant, lifecycles } from '../grants/lifecycle.ts';
import { type Baseline, emptyRoster, type Member, type Place, type Roster, type Unheard } from '../membership.ts';
import { type Application, followApplicant } from './membership-review.ts';

export interface Fleet {
  places: Live<ReadonlyMap<string, Place>>;
  recheckMs: number;
  log: Log;
}

export function exportRoster(fleet: Fleet, home: Place, name: string, signal: AbortSignal): Live<Roster> {
  const application = {
    resource: apiBindings,
    shape: shapes.apiBinding,
    right: { verb: 'bind', group: apiExports.group, resource: apiExports.resource, name },
    applies({ metadata, spec }: APIBinding, cluster: Place): boolean {
      // An orphaning deletion leaves the provider nothing to clean up.
      if (metadata.deletionTimestamp && metadata.finalizers?.includes(orphanFinalizer)) return false;
      const wanted = spec?.reference?.export;
      return wanted?.name === name && (wanted.path || cluster.id) === home.id;
    },
  };
  return followRoster(
    fleet,
    home,
    application,
    followExport(home, name, fleet.log, signal),
    signal,
    ({ apiExport, baseline }) => ({
      baseline,
      grant: (bindings) => bindings.flatMap((binding) => exportGrant(apiExport, binding)),
    }),
  );
}

export function lifecycleRoster(
  fleet: Fleet,
  home: Place,
  lifecycle: Lifecycle,
  name: string,
  signal: AbortSignal,
): Live<Roster> {
  const fullName = `${home.id}:${name}`;
  const application = {
    resource: logicalClusters,
    shape: shapes.logicalCluster,
    right: { verb: 'use', group: workspaceTypes.group, resource: workspaceTypes.resource, name },
    applies: (cluster: LogicalCluster): boolean =>
      cluster.metadata.name === logicalClusterName && isWaitingFor(lifecycle, fullName, cluster),
  };
  return followRoster(fleet, home, application, followType(home, name, fleet.log, signal), signal, (type) => {
    const grant = lifecycleGrant({ type: lifecycle, workspace: home.id }, type);
    // The binder sets this phase only once it knows that the tenant deleted the LogicalCluster, and not its CRD.
    const hasBegun = ({ status }: LogicalCluster): boolean =>
      lifecycle !== 'terminating' || status?.phase === 'Terminating';
    return {
      baseline: lifecycleBaseline(grant),
      grant: (clusters) => (type.spec?.[lifecycles[lifecycle].flag] && clusters.some(hasBegun) ? grant : []),
    };
  });
}

function followRoster<T extends KubeObject, D>(
  { places, recheckMs, log }: Fleet,
  home: Place,
  asking: Pick<Application<T>, 'resource' | 'shape' | 'right' | 'applies'>,
  definition: Live<Definition<D>>,
  signal: AbortSignal,
  termsOf: (defined: D) => { baseline: Baseline; grant(requests: readonly T[]): Grant },
): Live<Roster> {
  const application = { ...asking, home, recheckMs, log };
  const clusters = derive(places, (current) => [...current.values()]);
  const standings = eachOf(clusters, (cluster, following) => followApplicant(cluster, application, following), signal);

  return combine([definition, standings], (): Roster => {
    if (places.value.get(home.id) !== home)
      return { ...emptyRoster, refusal: noSuchVirtualWorkspace(`workspace ${home.id} has left the fleet`) };
    if (definition.value.lacking) return definition.value.lacking;
    const terms = termsOf(definition.value.object);
    const members = new Map<string, Member>();
    const unheard: Unheard[] = [];
    for (const [place, standing] of standings.value) {
      if (typeof standing === 'string')
        unheard.push({ place, upstream: place.upstream, pending: standing === 'pending' });
      else if (standing.length > 0) {
        const grant = terms.grant(standing);
        if (grant.length > 0) members.set(place.id, { ...place, grant });
      }
    }
    return { members, unheard, baseline: terms.baseline };
  });
}
