import type { Exchange } from './capture.ts';
import type { Signature } from './signature.ts';

/** A recorded exchange, with its signature and its state in this replay. */
export interface ReplayEntry extends Exchange {
  signature: Signature;
  /** Whether the replay has sent it, or has gone past it. */
  requested: boolean;
}
