import { claimFlip, unbind } from './scenarios/claims.ts';
import { exportAcrossShards, firstBinding } from './scenarios/exports.ts';
import { kubectlWs, sliceClient, typeClient } from './scenarios/kcp-clients.ts';
import { initializer, terminator } from './scenarios/lifecycles.ts';
import { migration } from './scenarios/migration.ts';
import { boundSchemas, cachedResource, replication } from './scenarios/services.ts';
import { chosenSlices, foundSlices } from './scenarios/slices.ts';
import { workspaceToken } from './scenarios/workspace-tokens.ts';
import { subtree, subtreeByShard } from './scenarios/subtree.ts';

export const scenarios = [
  initializer,
  terminator,
  exportAcrossShards,
  firstBinding,
  claimFlip,
  unbind,
  chosenSlices,
  foundSlices,
  sliceClient,
  typeClient,
  kubectlWs,
  cachedResource,
  replication,
  boundSchemas,
  migration,
  workspaceToken,
  subtree,
  subtreeByShard,
];
