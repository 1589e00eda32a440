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
/** The keys are read again after the first, so that a withdrawn one ends. While that fails, after the second. */
const refreshMs = { usual: 600_000, failing: 60_000 };
/** kube-apiserver accepts a token this long before its `nbf`, but never after its `exp`. */
const clockSkewSeconds = 60;

type KeySet = ReturnType<typeof createRemoteJWKSet>;

/** Verifies the ID tokens of one issuer, whose keys it finds by discovery when the first token comes. It keeps them while the issuer is down. */
export class Oidc {
  readonly issuer: string;
  readonly audience: string;
  readonly #options: OidcOptions;
  readonly #agent: Agent;
  #keys: Promise<KeySet> | undefined;
  #refreshAt = 0;

  constructor(options: OidcOptions) {
    this.issuer = options.issuer;
    this.audience = options.audience;
    this.#options = options;
    this.#agent = new Agent({ connect: { ca: options.ca } });
  }

  async verify(token: string): Promise<Caller> {
    const { issuer, audience, algorithms } = this.#options;
    const getKey: JWTVerifyGetKey = async (header, input) => (await this.#keySet())(header, input);
    const checks = { issuer, audience, algorithms, requiredClaims: ['exp'], clockTolerance: clockSkewSeconds };
    const { payload } = await jwtVerify(token, getKey, checks).catch((error: unknown) => {
      const isInvalidToken =
        error instanceof errors.JOSEError &&
        !['ERR_JOSE_GENERIC', 'ERR_JWKS_TIMEOUT', 'ERR_JWKS_INVALID'].includes(error.code);
      throw isInvalidToken
        ? unauthenticated(`the ID token is not valid (${error.message})`)
        : unavailable('The OIDC issuer', messageOf((error as Error).cause ?? error));
    });
    if ((payload.exp ?? 0) * 1000 <= Date.now())
      throw unauthenticated('the ID token is not valid ("exp" claim timestamp check failed)');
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

  async #keySet(): Promise<KeySet> {
    this.#keys ??= this.#discover().catch((error: unknown) => {
      this.#keys = undefined;
      throw error;
    });
    const keys = await this.#keys;
    if (Date.now() >= this.#refreshAt) {
      this.#refreshAt = Date.now() + refreshMs.failing;
      await keys.reload().then(
        () => (this.#refreshAt = Date.now() + refreshMs.usual),
        () => {},
      );
    }
    return keys;
  }

  async #discover(): Promise<KeySet> {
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
      cacheMaxAge: Number.POSITIVE_INFINITY,
      [customFetch]: get as unknown as FetchImplementation,
    });
  }
}
