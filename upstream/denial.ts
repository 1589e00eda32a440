import { hasCode, isInactive, type StatusError } from '../lib/kube/status.ts';
import type { Upstream } from './upstream.ts';

/**
 * Whether the error proves that the caller lacks a right. A 403 to the gateway's own credentials does not, and neither
 * does kcp's for a workspace that is shut to everyone for a while. Those mean that the upstream is unavailable.
 */
export const isDenial = ({ as }: Pick<Upstream, 'as'>, error: unknown): error is StatusError & { code: 403 } =>
  as !== undefined && hasCode(error, 403) && !isInactive(error);
