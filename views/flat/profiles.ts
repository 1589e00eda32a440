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

export const profiles: ReadonlyMap<string, FlatConfig> = new Map([['cert-manager', certManager]]);
