/** Ready-made flat settings for known operators. */
import type { DeclaredReference, FlatConfig } from './config.ts';

const clusterIssuer: DeclaredReference = {
  path: 'spec.issuerRef.name',
  type: 'name',
  when: { field: 'kind', equals: 'ClusterIssuer' },
  to: 'clusterissuers.cert-manager.io',
};

const vaultNamespace: DeclaredReference = { path: 'spec.vault.namespace', type: 'namespace', resolve: 'ignore' };

const certManager: FlatConfig = {
  // A ClusterIssuer's secrets are read from cert-manager's own namespace, so a tenant must not supply one.
  placement: { 'clusterissuers.cert-manager.io': 'home' },
  references: {
    'certificates.cert-manager.io': [clusterIssuer],
    'certificaterequests.cert-manager.io': [clusterIssuer],
    'orders.acme.cert-manager.io': [clusterIssuer],
    'challenges.acme.cert-manager.io': [clusterIssuer],
    'issuers.cert-manager.io': [vaultNamespace],
    'clusterissuers.cert-manager.io': [vaultNamespace],
  },
};

const istio = 'spec.strategy.canary.trafficRouting.istio';

const argoRollouts: FlatConfig = {
  // An analysis stores what any URL answers, and queries metric services with the Secrets of the operator's namespace.
  placement: { 'analysisruns.argoproj.io': 'home', 'analysistemplates.argoproj.io': 'home' },
  references: {
    'rollouts.argoproj.io': [
      { path: `${istio}.virtualService.name`, type: 'name.namespace' },
      { path: `${istio}.virtualServices[].name`, type: 'name.namespace' },
    ],
  },
};

const helm: FlatConfig = {
  serviceNames: true,
  namespaceLabels: ['kubernetes.io/metadata.name'],
  namespaceAnnotations: ['meta.helm.sh/release-namespace'],
};

export const profiles: ReadonlyMap<string, FlatConfig> = new Map([
  ['argo-rollouts', argoRollouts],
  ['cert-manager', certManager],
  ['helm', helm],
  // These two follow no reference out of an object's namespace, so the built-in rules are enough.
  ['kube-state-metrics', {}],
  ['reloader', {}],
]);
