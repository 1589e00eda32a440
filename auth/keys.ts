/** The keys that sign tokens and cursors. They are the only state that replicas share. */
import { createPublicKey, generateKeyPairSync, type JsonWebKey, type KeyObject, randomBytes } from 'node:crypto';
import { z } from 'zod';
import { SettingsError } from '../config/settings-error.ts';

const newestFormat = 2;

const keysSchema = z.object({
  /** 2 only while there are `revokedTokens`, so that a release that would ignore them refuses the file. */
  formatVersion: z.literal([1, newestFormat]),
  /** Signs cursors. It is separate from the signing keys, so that rotating them leaves cursors valid. */
  cursorSecret: z.string().min(32),
  /** Private JWKs. The first signs, and all verify. */
  signingKeys: z.array(z.looseObject({ kid: z.string(), kty: z.literal('EC'), d: z.string() })).min(1),
  revokedTokens: z.array(z.object({ name: z.string(), serial: z.number() })).optional(),
});

export type Keys = z.infer<typeof keysSchema>;

function newSigningKey(): Keys['signingKeys'][number] {
  const jwk = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ format: 'jwk' });
  return { ...jwk, kty: 'EC', d: jwk.d ?? '', kid: randomBytes(8).toString('hex') };
}

export const newKeys = (): Keys => ({
  formatVersion: 1,
  cursorSecret: randomBytes(32).toString('base64url'),
  signingKeys: [newSigningKey()],
});

/** Adds a new signing key. `revoke` drops the others, which invalidates every token issued so far. */
export const rotateKeys = (keys: Keys, { revoke }: { revoke: boolean }): Keys =>
  revoke
    ? { ...newKeys(), cursorSecret: keys.cursorSecret }
    : { ...keys, signingKeys: [newSigningKey(), ...keys.signingKeys] };

export function parseKeys(path: string, text: string): Keys {
  let found: unknown;
  try {
    const value = JSON.parse(text) as { formatVersion?: unknown };
    found = value.formatVersion;
    const keys = keysSchema.parse(value);
    for (const { kid } of keys.signingKeys) publicKeyOf(keys, kid);
    return keys;
  } catch {
    throw new SettingsError(
      typeof found === 'number' && found > newestFormat
        ? `${path} has format ${found}, and this wildgate reads format ${newestFormat}. Upgrade wildgate.`
        : `${path} is damaged. Restore it, or delete it to get new keys; tokens issued so far then stop working.`,
    );
  }
}

export function publicKeyOf({ signingKeys }: Keys, kid: string | undefined): KeyObject | undefined {
  const jwk = signingKeys.find((key) => key.kid === kid);
  return jwk && createPublicKey({ key: jwk as JsonWebKey, format: 'jwk' });
}
