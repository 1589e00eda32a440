/** The operators that were run through the gateway, and the view that each needs. docs/operators.md has the results. */
import type { ManifestCrd, ManifestObject } from './shapes.ts';

export type KnownOperator = {
  name: string;
  /** A CRD that only this operator has. */
  crd?: string;
  /** For an operator without CRDs: its image's name, without registry, path or tag. */
  image?: string;
  /** Its cluster-scoped kinds that are not exported even when each tenant has a copy. */
  keptInHome?: readonly string[];
  isUselessHook?(object: ManifestObject): boolean;
} & (
  | {
      mode: 'flat';
      /** Its entry in `views/flat/profiles.ts`. */
      profile: string;
      /** What tenants do without on the flat view, or what the provider must still see to. */
      caveat?: string;
    }
  | {
      mode: 'each';
      profile?: undefined;
      /** Why one copy must not serve all tenants. */
      reason: string;
    }
);

/** Those that need `each` come first, so that they decide for an input that holds several operators. */
const operators: KnownOperator[] = [
  {
    name: 'Argo CD',
    crd: 'applications.argoproj.io',
    mode: 'each',
    reason: "It applies manifests, which name a tenant's real namespaces and cluster-scoped objects.",
  },
  {
    name: 'CloudNativePG',
    crd: 'clusters.postgresql.cnpg.io',
    mode: 'each',
    reason: "It writes a namespace's name into its Pods, certificates and connection strings.",
  },
  {
    name: 'External Secrets',
    crd: 'externalsecrets.external-secrets.io',
    mode: 'each',
    reason: "A SecretStore's kubeconfig can name the operator's own token file, and so read all that the operator can.",
  },
  {
    name: 'Prometheus',
    image: 'prometheus',
    mode: 'each',
    reason: "It makes its targets' host names from the namespaces that it reads.",
  },
  {
    name: 'Prometheus Operator',
    crd: 'prometheuses.monitoring.coreos.com',
    mode: 'each',
    reason: 'A Prometheus selects monitors in all namespaces, and copies their credentials into its own configuration.',
  },
  {
    name: 'Sealed Secrets',
    crd: 'sealedsecrets.bitnami.com',
    mode: 'each',
    reason:
      "One key serves all tenants, so a cluster-wide SealedSecret of one opens in another. Others are bound to their namespace's flat name.",
  },
  {
    name: 'trust-manager',
    crd: 'bundles.trust.cert-manager.io',
    mode: 'each',
    reason:
      "A Bundle reads the provider's ConfigMaps, writes to every tenant's namespaces, and names them in its status.",
  },
  {
    name: 'Argo Rollouts',
    crd: 'rollouts.argoproj.io',
    mode: 'flat',
    profile: 'argo-rollouts',
    caveat:
      "Tenants get no analyses, since one can fetch any URL, such as the operator's metrics of all tenants. For those, use --mode each.",
  },
  {
    name: 'cert-manager',
    crd: 'certificaterequests.cert-manager.io',
    mode: 'flat',
    profile: 'cert-manager',
    // Its Secrets are read from the operator's own namespace, which holds the provider's.
    keptInHome: ['clusterissuers.cert-manager.io'],
    // This check creates a CertificateRequest in home, which does not serve exported kinds.
    isUselessHook: ({ metadata }) => metadata.labels?.['app.kubernetes.io/component'] === 'startupapicheck',
  },
  {
    name: 'kube-state-metrics',
    image: 'kube-state-metrics',
    mode: 'flat',
    profile: 'kube-state-metrics',
    caveat: "Its metrics name every tenant's objects, so keep its port from tenants.",
  },
  { name: 'Reloader', image: 'reloader', mode: 'flat', profile: 'reloader' },
];

/** `images` are those of all containers. An image decides only if the input holds nothing else that could be an operator. */
export function recognize(crds: readonly ManifestCrd[], images: readonly unknown[]): KnownOperator | undefined {
  if (crds.length > 0) return operators.find(({ crd }) => crds.some(({ metadata }) => metadata.name === crd));
  const [name, another] = new Set(images.map((image) => /([^/:@]+)(:[^/@]*)?(@.*)?$/.exec(String(image))?.[1]));
  return name && !another ? operators.find(({ image }) => image === name) : undefined;
}
