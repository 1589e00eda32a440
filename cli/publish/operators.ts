/** Operators whose behaviour on the flat view is known. */
import type { ManifestCrd, ManifestObject } from './shapes.ts';

export interface KnownOperator {
  name: string;
  /** A CRD that only this operator has. */
  crd: string;
  /** Its entry in `views/flat/profiles.ts`. */
  profile?: string;
  /** Why one copy must not serve tenants that distrust each other. */
  unsafeBecause?: string;
  isUselessHook?(object: ManifestObject): boolean;
}

const operators: KnownOperator[] = [
  {
    name: 'cert-manager',
    crd: 'certificaterequests.cert-manager.io',
    profile: 'cert-manager',
    // This check creates a CertificateRequest in home, which does not serve exported kinds.
    isUselessHook: ({ metadata }) => metadata.labels?.['app.kubernetes.io/component'] === 'startupapicheck',
  },
  {
    name: 'Sealed Secrets',
    crd: 'sealedsecrets.bitnami.com',
    unsafeBecause:
      "One key serves all tenants, so a cluster-wide SealedSecret of one opens in another. Others are bound to their namespace's flat name.",
  },
  {
    name: 'trust-manager',
    crd: 'bundles.trust.cert-manager.io',
    unsafeBecause:
      "A Bundle reads the provider's ConfigMaps, writes to every tenant's namespaces, and names them in its status.",
  },
];

export const recognize = (crds: readonly ManifestCrd[]): KnownOperator | undefined =>
  operators.find(({ crd }) => crds.some(({ metadata }) => metadata.name === crd));
