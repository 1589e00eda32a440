/** Finds a request's caller from its bearer token or its client certificate. */
import type { IncomingMessage } from 'node:http';
import type { TLSSocket } from 'node:tls';
import { decodeJwt, type JWTPayload } from 'jose';
import { LRUCache } from 'lru-cache';
import type { Clock } from '../lib/async/clock.ts';
import type { Live } from '../lib/async/live.ts';
import { forbidden, unauthenticated } from '../lib/kube/errors.ts';
import type { Upstream } from '../upstream/upstream.ts';
import type { Caller } from './caller.ts';
import { certificateCaller } from './certificate.ts';
import { gatewayIssuer, verifyToken } from './gateway-token.ts';
import type { Keys } from './keys.ts';
import type { Oidc } from './oidc.ts';
import { gatewayAudience, podCaller, type PodCluster } from './pod-token.ts';
import { isRevoked } from './revocation.ts';
import { reviewToken } from './token-review.ts';

export interface AuthenticatorOptions {
  keys: Live<Keys>;
  /** Reads the keys again: a token may be signed with one that was added a moment ago. */
  refreshKeys(): Promise<void>;
  oidc?: Oidc;
  /** The upstream that gets a TokenReview for tokens that are neither the gateway's nor the OIDC issuer's. */
  reviewer?: () => Upstream;
  /** Reviews the tokens whose audience names the gateway. */
  pods?: PodCluster;
  clientCertificates: boolean;
  clock: Clock;
}

/** How long a verified token is cached. An upstream token that was revoked works at most this much longer. */
const callerCacheMs = 10_000;

/** Browsers cannot set headers on a WebSocket, so Kubernetes also takes a token as a subprotocol. */
export const bearerProtocol = 'base64url.bearer.authorization.k8s.io.';

/** Authenticates requests, and caches verified tokens. There is no anonymous mode. */
export class Authenticator {
  readonly #options: AuthenticatorOptions;
  readonly #callers = new LRUCache<string, { caller: Caller; until: number }>({ max: 10_000 });

  constructor(options: AuthenticatorOptions) {
    this.#options = options;
  }

  async authenticate(request: IncomingMessage, signal: AbortSignal): Promise<Caller> {
    const { clientCertificates, clock } = this.#options;
    const token = tokenOf(request);
    const caller = token
      ? await this.#verifyCached(token, signal)
      : clientCertificates && certificateCaller(request.socket as TLSSocket, clock.now());
    if (!caller) throw unauthenticated('the request has no token or client certificate');
    // Refused and not ignored, or `kubectl --as` would seem to test another user's rights while using the caller's.
    if (Object.keys(request.headers).some((name) => name.startsWith('impersonate-'))) {
      throw forbidden(
        'the gateway takes no Impersonate-* headers. `wildgate kubeconfig --as` issues a token for another user',
      );
    }
    return caller;
  }

  /** Whether the caller's token, or the key that signed it, has been revoked. */
  isRevoked({ token }: Caller): boolean {
    return token !== undefined && isRevoked(this.#options.keys.value, token);
  }

  async #verifyCached(token: string, signal: AbortSignal): Promise<Caller> {
    const cached = this.#callers.get(token);
    const now = this.#options.clock.now();
    if (cached && now < cached.until && !this.isRevoked(cached.caller)) return cached.caller;
    const caller = await this.#verify(token, signal);
    if (this.isRevoked(caller)) throw unauthenticated('the token has been revoked');
    this.#callers.set(token, {
      caller,
      until: Math.min(now + callerCacheMs, caller.expiresAt ?? Number.POSITIVE_INFINITY),
    });
    return caller;
  }

  /**
   * Verifies a token only with the issuer that it names, so an invalid gateway or OIDC token is never sent upstream.
   */
  async #verify(token: string, signal: AbortSignal): Promise<Caller> {
    const { keys, oidc, reviewer, pods } = this.#options;
    const { iss, aud, exp } = unverifiedClaims(token);
    if (iss === gatewayIssuer) {
      return verifyToken(keys.value, token).catch(async () => {
        await this.#options.refreshKeys();
        return verifyToken(keys.value, token);
      });
    }
    if (oidc && iss === oidc.issuer) return oidc.verify(token);
    const expiresAt = typeof exp === 'number' ? exp * 1000 : undefined;
    const audience = gatewayAudience(aud);
    if (pods && audience) return podCaller(pods, token, audience, expiresAt, signal);
    if (!reviewer) throw unauthenticated('the token is from an issuer that the gateway does not know');
    return { user: await reviewToken(reviewer(), token, signal), rights: { of: 'home', token }, scope: {}, expiresAt };
  }
}

function tokenOf({ headers }: IncomingMessage): string | undefined {
  if (headers.authorization !== undefined) {
    const token = /^bearer +([!-~]+) *$/i.exec(headers.authorization)?.[1];
    if (!token) throw unauthenticated('the Authorization header must be "Bearer <token>"');
    return token;
  }
  const offered = headers['sec-websocket-protocol']?.split(',').map((protocol) => protocol.trim());
  const encoded = offered?.find((protocol) => protocol.startsWith(bearerProtocol))?.slice(bearerProtocol.length);
  return encoded && Buffer.from(encoded, 'base64url').toString();
}

/** A JWT's claims, without checking its signature. Use them only to choose the verifier. */
function unverifiedClaims(token: string): JWTPayload {
  try {
    return decodeJwt(token);
  } catch {
    return {};
  }
}
