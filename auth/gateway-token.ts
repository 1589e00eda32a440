/** Issues and verifies the gateway's own tokens: JWTs that carry a scope. */
import { createPrivateKey, type JsonWebKey, randomUUID } from 'node:crypto';
import { decodeProtectedHeader, errors, jwtVerify, SignJWT } from 'jose';
import { z } from 'zod';
import { unauthenticated } from '../lib/kube/errors.ts';
import type { User } from '../lib/kube/user.ts';
import { type Caller, type Scope, tokenUserPrefix, whenDownChoices } from './caller.ts';
import { type Keys, publicKeyOf } from './keys.ts';
import { lastSerial } from './revocation.ts';

export const gatewayIssuer = 'wildgate';

/** Strict, so that a token with a restriction that this release does not know is refused. */
export const scopeSchema = z.strictObject({
  path: z.string(),
  workspaces: z.array(z.string()).optional(),
  selector: z.string().optional(),
  shard: z.strictObject({ index: z.number(), count: z.number() }).optional(),
  endpointSlice: z.string().optional(),
  homeNamespaces: z.array(z.string()).optional(),
  hideHomeEvents: z.boolean().optional(),
  copy: z.boolean().optional(),
  readOnly: z.boolean().optional(),
  whenDown: z.enum(whenDownChoices).optional(),
  skipUnavailable: z.boolean().optional(),
  strict: z.boolean().optional(),
  profile: z.string().optional(),
});

const claimsSchema = z.object({
  formatVersion: z.literal(1),
  jti: z.string(),
  name: z.string().optional(),
  exp: z.number(),
  as: z.object({ name: z.string(), groups: z.array(z.string()) }).optional(),
  issuedAfter: z.number().optional(),
  scope: scopeSchema,
});

export interface TokenRequest {
  scope: Scope & { path: string };
  /** Without it, the token acts with the gateway's own rights. */
  as?: User;
  /** What it is revoked by, in place of its random id. Without `as`, logs and traffic rules call it that too. */
  name?: string;
  ttlSeconds: number;
}

export function issueToken(keys: Keys, { scope, as, name, ttlSeconds }: TokenRequest): Promise<string> {
  const [jwk] = keys.signingKeys;
  return new SignJWT({ formatVersion: 1, as, name, issuedAfter: lastSerial(keys), scope })
    .setProtectedHeader({ alg: 'ES256', kid: jwk?.kid })
    .setIssuer(gatewayIssuer)
    .setAudience(gatewayIssuer)
    .setJti(randomUUID())
    .setIssuedAt()
    .setExpirationTime(Math.ceil(Date.now() / 1000 + ttlSeconds))
    .sign(createPrivateKey({ key: jwk as JsonWebKey, format: 'jwk' }));
}

export async function verifyToken(keys: Keys, token: string): Promise<Caller> {
  try {
    const { kid } = decodeProtectedHeader(token);
    const key = publicKeyOf(keys, kid);
    if (!key) throw new errors.JWKSNoMatchingKey();
    const { payload } = await jwtVerify(token, key, {
      algorithms: ['ES256'],
      issuer: gatewayIssuer,
      audience: gatewayIssuer,
    });
    const { jti, name = jti, exp, as, issuedAfter, scope } = claimsSchema.parse(payload);
    const user = as ?? { name: tokenUserPrefix + name, groups: [] };
    const identity = { signedWith: kid, name, issuedAfter };
    return { user, rights: { of: as ? 'user' : 'gateway' }, scope, expiresAt: exp * 1000, token: identity };
  } catch (error) {
    if (error instanceof errors.JWTExpired) throw unauthenticated('the token has expired');
    if (error instanceof errors.JWKSNoMatchingKey)
      throw unauthenticated('the token was signed with a key that this gateway does not have');
    throw unauthenticated(
      error instanceof z.ZodError ? 'the token is from a newer release of wildgate' : 'the token is damaged',
    );
  }
}
