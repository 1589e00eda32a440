/** Authenticates a caller by an OpenID Connect ID token. */
import {
  createRemoteJWKSet,
  customFetch,
  errors,
  type FetchImplementation,
  type JWTPayload,
  type JWTVerifyGetKey,
  jwtVerify,
} from 'jose';
import { Agent, fetch } from 'undici';
import { unauthenticated, unavailable } from '../lib/kube/errors.ts';
import { messageOf } from '../lib/kube/status.ts';
import type { Caller } from './caller.ts';
import { externalUser } from './external-user.ts';

export interface OidcOptions {
  issuer: string;
  audience: string;
  ca?: string;
  algorithms: string[];
  usernameClaim: string;
  groupsClaim: string;
  prefix: string;
}

const timeoutMs = 5000;
/** A token with an unknown key makes the gateway read the keys again, but no more often than this. */
const refetchMs = 1000;

/** Verifies the ID tokens of one issuer, whose keys it finds by discovery when the first token comes. */
export class Oidc {
  readonly issuer: string;
  readonly #options: OidcOptions;
  readonly #agent: Agent;
  #keys: Promise<JWTVerifyGetKey> | undefined;

  constructor(options: OidcOptions) {
    this.issuer = options.issuer;
    this.#options = options;
    this.#agent = new Agent({ connect: { ca: options.ca } });
  }

  async verify(token: string): Promise<Caller> {
    const { issuer, audience, algorithms } = this.#options;
    const getKey: JWTVerifyGetKey = async (header, input) => (await this.#keySet())(header, input);
    const { payload } = await jwtVerify(token, getKey, { issuer, audience, algorithms, requiredClaims: ['exp'] }).catch(
      (error: unknown) => {
        const isInvalidToken =
          error instanceof errors.JOSEError &&
          !['ERR_JOSE_GENERIC', 'ERR_JWKS_TIMEOUT', 'ERR_JWKS_INVALID'].includes(error.code);
        throw isInvalidToken
          ? unauthenticated(`the ID token is not valid (${error.message})`)
          : unavailable('The OIDC issuer', messageOf((error as Error).cause ?? error));
      },
    );
    return this.#callerOf(payload);
  }

  close(): Promise<void> {
    return this.#agent.destroy();
  }

  #callerOf(claims: JWTPayload): Caller {
    const { usernameClaim, groupsClaim, prefix } = this.#options;
    const name = claims[usernameClaim];
    const groups = [claims[groupsClaim] ?? []].flat();
    if (typeof name !== 'string' || !name) throw unauthenticated(`the ID token has no ${usernameClaim} claim`);
    if (!groups.every((group) => typeof group === 'string'))
      throw unauthenticated(`the ID token's ${groupsClaim} claim is not a list of names`);
    if (usernameClaim === 'email' && (claims.email_verified ?? true) !== true)
      throw unauthenticated("the ID token's email is not verified");
    return externalUser(
      { name: prefix + name, groups: groups.map((group) => prefix + group) },
      (claims.exp ?? 0) * 1000,
    );
  }

  #keySet(): Promise<JWTVerifyGetKey> {
    this.#keys ??= this.#discover().catch((error: unknown) => {
      this.#keys = undefined;
      throw error;
    });
    return this.#keys;
  }

  async #discover(): Promise<JWTVerifyGetKey> {
    const get = (url: string, { signal }: { signal: AbortSignal }): ReturnType<typeof fetch> =>
      fetch(url, { signal, redirect: 'error', dispatcher: this.#agent });
    const response = await get(`${this.issuer.replace(/\/$/, '')}/.well-known/openid-configuration`, {
      signal: AbortSignal.timeout(timeoutMs),
    });
    const { issuer, jwks_uri: keysUrl } = (await response.json()) as { issuer?: string; jwks_uri?: string };
    if (issuer !== this.issuer || !keysUrl?.startsWith('https://'))
      throw new Error('its discovery document names another issuer, or keys that are not on HTTPS');
    return createRemoteJWKSet(new URL(keysUrl), {
      timeoutDuration: timeoutMs,
      cooldownDuration: refetchMs,
      [customFetch]: get as unknown as FetchImplementation,
    });
  }
}
