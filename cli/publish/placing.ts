/** Decides which of the manifest's kinds are exported, and which kinds stay in home. */
import { SettingsError } from '../../config/settings-error.ts';
import type { ExpectedKind } from '../../lib/kube/published.ts';
import { type GroupResource, isAmong, resourceName, sameResource } from '../../lib/kube/resource.ts';
import { defaultPlacement } from '../../views/flat/placement.ts';
import { profiles } from '../../views/flat/profiles.ts';
import { kindOfCrd, type Manifest } from './manifest.ts';
import { inWords, type PublishSettings } from './settings.ts';

export interface Placing {
  exported: ExpectedKind[];
  /** Whether only home's objects of it reach the operator. False for a kind whose scope is unknown. */
  staysInHome(resource: GroupResource): boolean;
}

export const placeKinds = (manifest: Manifest, settings: PublishSettings): Placing =>
  manifest.mode === 'each' ? placeForCopies(manifest) : placeFlat(manifest, settings);

/** A copy sees one real cluster, so no kind needs to stay in home. */
function placeForCopies({ crds, operator }: Manifest): Placing {
  const staysInHome = (resource: GroupResource): boolean =>
    operator?.keptInHome?.includes(resourceName(resource)) ?? false;
  return { exported: crds.map(kindOfCrd).filter((kind) => !staysInHome(kind)), staysInHome };
}

function placeFlat({ crds, kinds, operator }: Manifest, { exportClusterScoped }: PublishSettings): Placing {
  const own = crds.map(kindOfCrd);
  const byProfile = (kind: GroupResource) => profiles.get(operator?.profile ?? '')?.placement?.[resourceName(kind)];
  const chosen = exportClusterScoped.map((name) => {
    const candidates = own.filter(({ namespaced }) => !namespaced);
    const [kind, another] = candidates.filter((each) => name === resourceName(each) || name === each.resource);
    if (!kind || another)
      throw new SettingsError(
        `--export-cluster-scoped ${name} does not name one of the input's cluster-scoped CRDs. It has ${inWords(candidates.map(resourceName)) || 'none'}.`,
      );
    if (byProfile(kind) === 'home')
      throw new SettingsError(
        `${resourceName(kind)} cannot be exported: ${operator?.name} would let a tenant's object use the provider's Secrets. Tenants can use home's.`,
      );
    return kind;
  });
  const exported = own.filter(
    (kind) => chosen.includes(kind) || (byProfile(kind) ? byProfile(kind) !== 'home' : kind.namespaced),
  );
  return {
    exported,
    staysInHome(resource) {
      // Signers are no objects. Admission asks about them wherever the requests for certificates are.
      if (resource.resource === 'signers') return resource.group === 'certificates.k8s.io';
      const kind = kinds.find((each) => sameResource(each, resource));
      if (!kind || isAmong(exported, resource)) return false;
      return (byProfile(kind) ?? defaultPlacement(kind)) === 'home';
    },
  };
}
