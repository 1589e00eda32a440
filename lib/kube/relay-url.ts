/** The paths at which API servers call the gateway's webhook relay. */
import { createHmac } from 'node:crypto';
import type { WorkspaceId } from './resource.ts';

/** One webhook of a marked configuration in a provider's workspace. */
export interface RelayTarget {
  type: 'validating' | 'mutating' | 'conversion';
  /** The workspace of the export. Only an unsigned path may give it by its kcp path. */
  provider: string;
  configuration: string;
  webhook: string;
}

/** The sender that stands for kcp, whose servers call for every workspace. No workspace has this id. */
export const kcpSender = '_kcp';

export const relayPrefix = '/webhooks/';

/** kcp's conversions use this path as it is: an immutable schema can hold no secret, and they name no workspace. */
export const unsignedRelayPath = ({ type, provider, configuration, webhook }: RelayTarget): string =>
  relayPrefix + [type, provider, configuration, webhook].join('/');

/** API servers send webhooks no credentials, so the path proves the sender. Only that sender's own server is told it. */
export const relaySignature = (secret: string, target: RelayTarget, sender: WorkspaceId): string =>
  createHmac('sha256', secret)
    .update(`relay\n${unsignedRelayPath(target)}\n${sender}`)
    .digest('base64url');

export const relayPath = (secret: string, target: RelayTarget, sender: WorkspaceId): string =>
  `${unsignedRelayPath(target)}/${sender}/${relaySignature(secret, target, sender)}`;
