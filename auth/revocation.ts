/** Revokes gateway tokens by name. The gateway stores no token, so a revocation covers all that were issued before it. */
import { SettingsError } from '../config/settings-error.ts';
import { memoize } from '../lib/memo.ts';
import type { Keys } from './keys.ts';

/** With the longest names, the keys still fit in a Secret. */
const maxRevokedNames = 1000;
const maxNameBytes = 512;

/** What decides whether a gateway token has been revoked. */
export interface TokenIdentity {
  /** The id of the key that signed it. */
  signedWith: string | undefined;
  /** Its name, or else its id. */
  name: string;
  /** The `serial` of the last revocation that its issuer knew. Clocks could not order the two as surely. */
  issuedAfter: number | undefined;
}

export const lastSerial = ({ revokedTokens }: Keys): number | undefined =>
  revokedTokens?.reduce((last, { serial }) => Math.max(last, serial), 0);

const serialsByName = memoize(
  ({ revokedTokens = [] }: Keys) => new Map(revokedTokens.map(({ name, serial }) => [name, serial])),
);

/** Whether the token's key is gone, or its name was revoked after it was issued. */
export function isRevoked(keys: Keys, { signedWith, name, issuedAfter = 0 }: TokenIdentity): boolean {
  return !keys.signingKeys.some(({ kid }) => kid === signedWith) || (serialsByName(keys).get(name) ?? 0) > issuedAfter;
}

/** Throws unless a token of this name could be revoked. */
export function checkTokenName(name: string): void {
  if (name === '' || Buffer.byteLength(name) > maxNameBytes || /\p{Cc}/u.test(name))
    throw new SettingsError(`A token's name must have 1 to ${maxNameBytes} bytes, and no control character.`);
}

export function revokeToken(keys: Keys, name: string, now: number): Keys {
  checkTokenName(name);
  const others = keys.revokedTokens?.filter((revoked) => revoked.name !== name) ?? [];
  if (others.length >= maxRevokedNames)
    throw new SettingsError(
      `${maxRevokedNames} names are revoked, which is the limit. \`wildgate rotate-key --revoke\` revokes every token, and empties the list.`,
    );
  // Counted from the time, so that it also passes the serials that a restored backup has lost.
  const serial = Math.max(now, (lastSerial(keys) ?? 0) + 1);
  return { ...keys, formatVersion: 2, revokedTokens: [...others, { name, serial }] };
}
