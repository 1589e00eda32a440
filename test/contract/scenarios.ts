import { claimFlip, unbind } from './scenarios/claims.ts';
import { exportAcrossShards, firstBinding } from './scenarios/exports.ts';
import { kubectlWs, sliceClient, typeClient } from './scenarios/kcp-clients.ts';
import { initializer, terminator } from './scenarios/lifecycles.ts';
import { chosenSlices, foundSlices } from './scenarios/slices.ts';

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
];
