/** Authenticates a caller by its TLS client certificate. */
import type { PeerCertificate, TLSSocket } from 'node:tls';
import { unauthenticated } from '../lib/kube/errors.ts';
import type { Caller } from './caller.ts';
import { externalUser } from './external-user.ts';

/** The caller that the connection's client certificate names, if it has one. */
export function certificateCaller(socket: TLSSocket, now: number): Caller | undefined {
  // On a resumed TLS 1.3 session `authorized` is true even with no certificate, so both are needed.
  const { subject, valid_to: validTo = '' } = (socket.getPeerCertificate() ?? {}) as Partial<PeerCertificate>;
  if (!subject) return undefined;
  if (!socket.authorized) throw unauthenticated("the client certificate is not valid under the gateway's clientCaFile");
  const expiresAt = Date.parse(validTo);
  if (!(expiresAt > now)) throw unauthenticated('the client certificate has expired');
  return externalUser({ name: [subject.CN ?? ''].flat().at(-1) ?? '', groups: [subject.O ?? []].flat() }, expiresAt);
}
