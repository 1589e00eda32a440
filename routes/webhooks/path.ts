/** Reads a path of the relay, and checks its signature. */
import { timingSafeEqual } from 'node:crypto';
import { forbidden } from '../../lib/kube/errors.ts';
import { relayPrefix, relaySignature, type RelayTarget } from '../../lib/kube/relay-url.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import type { StatusError } from '../../lib/kube/status.ts';

export interface RelayPath {
  target: RelayTarget;
  /** A member's id, or `kcpSender`. Missing on the unsigned path, which anyone can call. */
  sender?: WorkspaceId;
}

const types: readonly RelayTarget['type'][] = ['validating', 'mutating', 'conversion'];

const notSigned = (): StatusError => forbidden("this is no webhook address that the gateway's keys have signed");

/** Throws 403 unless the gateway has signed the path, or it is kcp's unsigned one for a conversion. */
export function verifyPath(url: string, secret: string, isKcp: boolean): RelayPath {
  const segments = (url.split('?', 1)[0] ?? '').slice(relayPrefix.length).split('/');
  const [given, provider = '', configuration = '', webhook = '', sender = '', signature = ''] = segments;
  const type = types.find((each) => each === given);
  if (!type) throw notSigned();
  const target = { type, provider, configuration, webhook };
  if (segments.length === 4 && type === 'conversion' && isKcp) return { target };

  const [actual, expected] = [Buffer.from(signature), Buffer.from(relaySignature(secret, target, sender))];
  if (segments.length !== 6 || actual.length !== expected.length || !timingSafeEqual(actual, expected))
    throw notSigned();
  return { target, sender };
}
