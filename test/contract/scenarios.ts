import { claimFlip, unbind } from './scenarios/claims.ts';
import { exportAcrossShards, firstBinding } from './scenarios/exports.ts';
import { initializer, terminator } from './scenarios/lifecycles.ts';

export const scenarios = [initializer, terminator, exportAcrossShards, firstBinding, claimFlip, unbind];
