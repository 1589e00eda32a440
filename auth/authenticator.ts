/** Finds a request's caller from its bearer token or its client certificate. */
import type { IncomingMessage } from 'node:http';
import type { TLSSocket } from 'node:tls';
import { decodeJwt, type JWTPayload } from 'jose';
import { LRUCache } from 'lru-cache';
import type { Clock } from '../lib/async/clock.ts';
import type { Live } from '../lib/async/live.ts';
import { SharedFetch } from '../lib/async/shared-fetch.ts';
import { forbidden, unauthenticated } from '../lib/kube/errors.ts';
import type { Upstream } from '../upstream/upstream.ts';
import type { Caller } from './caller.ts';
import { certificateCaller } from './certificate.ts';
import { gatewayIssuer, verifyToken } from './gateway-token.ts';
import type { Keys } from './keys.ts';
import type { Oidc } from './oidc.ts';
import { gatewayAudience, podCaller, type PodCluster } from './pod-token.ts';
import { isRevoked } from './revocation.ts';
import { reviewToken, unknownToken } from './token-review.ts';
import { workspaceCaller } from './workspace-token.ts';

export interface AuthenticatorOptions {
  keys: Live<Keys>;
  /** Reads the keys again: a token may be signed with one that was added a moment ago. */
  refreshKeys(): Promise<void>;
  oidc?: Oidc;
  /** The upstream that gets a TokenReview for tokens that are neither the gateway's nor the OIDC issuer's. */
  reviewer?: () => Upstream;
  /** On kcp, the way to a workspace by its id or path. It is asked about a token that `reviewer` does not know. */
  workspaces?: (name: string) => Upstream;
  /** Reviews the tokens whose audience names the gateway. */
  pods?: PodCluster;
  clientCertificates: boolean;
  clock: Clock;
}

/** How long a verified token is cached. An upstream token that was revoked works at most this much longer. */
const callerCacheMs = 10_000;

/** Browsers cannot set headers on a WebSocket, so Kubernetes also takes a token as a subprotocol. */
export const bearerProtocol = 'base64url.bearer.authorization.k8s.io.';

const bearer = 'Bearer ';

type CallerCache = LRUCache<string, { caller: Caller; until: number }>;

/** Authenticates requests, and caches verified tokens. There is no anonymous mode. */
export class Authenticator {
  readonly #options: AuthenticatorOptions;
  /** A controller that starts sends all its requests at once, before its token is in `#callers`. */
  readonly #verifying = new SharedFetch<Caller>();
  readonly #callers: CallerCache = new LRUCache({ max: 10_000 });
  /** By workspace and token. They are kept apart, so that a tenant who issues many cannot push the others out. */
  readonly #workspaceCallers: CallerCache = new LRUCache({ max: 10_000 });

  constructor(options: AuthenticatorOptions) {
    this.#options = options;
  }

  /** `workspaceOf` gives the one workspace that the request's URL names, if there is one. */
  async authenticate(
    request: IncomingMessage,
    signal: AbortSignal,
    workspaceOf: () => string | undefined = () => undefined,
  ): Promise<Caller> {
    const { clientCertificates, clock } = this.#options;
    const token = tokenOf(request);
    const caller = token
      ? await this.#callerOf(token, workspaceOf, signal)
      : clientCertificates && certificateCaller(request.socket as TLSSocket, clock.now());
    if (!caller) throw unauthenticated('the request has no token or client certificate');
    refuseImpersonation(request);
    return caller;
  }

  /** What `authenticate` would give, if the request's token was verified a moment ago and is still valid. */
  known(request: IncomingMessage): Caller | undefined {
    const { authorization } = request.headers;
    // Only verified tokens are cached, so the rest of the header needs no check.
    const caller = authorization?.startsWith(bearer)
      ? this.#cached(this.#callers, authorization.slice(bearer.length))
      : undefined;
    if (caller) refuseImpersonation(request);
    return caller;
  }

  /** Whether the caller's token, or the key that signed it, has been revoked. */
  #isRevoked({ token }: Caller): boolean {
    return token !== undefined && isRevoked(this.#options.keys.value, token);
  }

  async #callerOf(token: string, workspaceOf: () => string | undefined, signal: AbortSignal): Promise<Caller> {
    const everywhere = this.#cached(this.#callers, token);
    if (everywhere) return everywhere;
    const workspace = this.#options.workspaces && workspaceOf();
    const inWorkspace = `${workspace} ${token}`;
    const known = workspace === undefined ? undefined : this.#cached(this.#workspaceCallers, inWorkspace);
    if (known) return known;

    const now = this.#options.clock.now();
    const verified = await this.#verify(token, workspace !== undefined, signal);
    const caller = verified ?? (await this.#verifyIn(workspace, token, signal));
    if (this.#isRevoked(caller)) throw unauthenticated('the token has been revoked');
    const until = Math.min(now + callerCacheMs, caller.expiresAt ?? Number.POSITIVE_INFINITY);
    if (verified) this.#callers.set(token, { caller, until });
    else this.#workspaceCallers.set(inWorkspace, { caller, until });
    return caller;
  }

  #cached(cache: CallerCache, key: string): Caller | undefined {
    const cached = cache.get(key);
    const isValid = cached && this.#options.clock.now() < cached.until && !this.#isRevoked(cached.caller);
    return isValid ? cached.caller : undefined;
  }

  /**
   * Verifies a token only with the issuer that it names, so an invalid token for the gateway is never sent upstream.
   * Gives nothing for one that only a workspace may know.
   */
  async #verify(token: string, namesWorkspace: boolean, signal: AbortSignal): Promise<Caller | undefined> {
    const { keys, oidc, reviewer, pods } = this.#options;
    const claims = unverifiedClaims(token);
    const { iss, aud } = claims;
    if (iss === gatewayIssuer) {
      const verify = (): Promise<Caller> => this.#verifying.run(token, () => verifyToken(keys.value, token));
      return verify().catch(async () => {
        await this.#options.refreshKeys();
        return verify();
      });
    }
    // A workspace may use the gateway's issuer, under an audience of its own.
    if (oidc && iss === oidc.issuer)
      return namesWorkspace && ![aud].flat().includes(oidc.audience) ? undefined : oidc.verify(token);
    const expiresAt = expiryOf(claims);
    const audience = gatewayAudience(aud);
    if (pods && audience) return podCaller(pods, token, audience, expiresAt, signal);
    if (!reviewer) throw unauthenticated('the token is from an issuer that the gateway does not know');
    const user = await reviewToken(reviewer(), token, signal);
    return user && { user, rights: { of: 'home', token }, scope: {}, expiresAt };
  }

  /** Asks the workspace that the URL names. kcp's workspaces take nothing but JWTs. */
  async #verifyIn(name: string | undefined, token: string, signal: AbortSignal): Promise<Caller> {
    const { workspaces } = this.#options;
    const claims = unverifiedClaims(token);
    if (!workspaces || claims.iss === undefined) throw unknownToken();
    const caller =
      name !== undefined &&
      (await workspaceCaller({ name, upstream: workspaces(name) }, token, expiryOf(claims), signal));
    if (caller) return caller;
    throw unauthenticated(
      "neither the gateway nor its upstream knows the token. One from a workspace's own issuer counts only under " +
        "/clusters/<that workspace>, outside kcp's virtual workspaces, and its user needs the verb access there",
    );
  }
}

/** Refused and not ignored, or `kubectl --as` would seem to test another user's rights while using the caller's. */
function refuseImpersonation({ headers }: IncomingMessage): void {
  if (Object.keys(headers).some((name) => name.startsWith('impersonate-'))) {
    throw forbidden(
      'the gateway takes no Impersonate-* headers. `wildgate kubeconfig --as` issues a token for another user',
    );
  }
}

const expiryOf = ({ exp }: JWTPayload): number | undefined => (typeof exp === 'number' ? exp * 1000 : undefined);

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
