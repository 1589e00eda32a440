import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import Provider from 'oidc-provider';
import type { Test } from 'tap';
import { serveHttps } from './https.ts';

interface TokenOptions {
  /** The client that gets the token. Client `probabilistic` has its tokens signed with PS256, and `shared` with HS256. */
  audience?: 'wildgate' | 'other' | 'probabilistic' | 'shared';
  seconds?: number;
  claims?: Record<string, unknown>;
}

const ALGORITHMS = { wildgate: 'RS256', other: 'RS256', probabilistic: 'PS256', shared: 'HS256' } as const;

function newProvider(issuer: string): Provider {
  const key = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' });
  return new Provider(issuer, {
    jwks: { keys: [{ ...key, kid: randomUUID() }] },
    cookies: { keys: [randomUUID()] },
    features: { devInteractions: { enabled: false } },
    enabledJWA: { idTokenSigningAlgValues: ['RS256', 'PS256', 'HS256'] },
    clients: Object.entries(ALGORITHMS).map(([name, algorithm]) => ({
      client_id: name,
      client_secret: randomUUID(),
      redirect_uris: [`${issuer}/back`],
      id_token_signed_response_alg: algorithm,
    })),
  });
}

/** A real OpenID provider on loopback. */
export async function startIssuer(t: Pick<Test, 'teardown'>, dir: string) {
  let provider: Provider;
  const { url, ca, server } = await serveHttps(t, (request, response) => void provider.callback()(request, response));
  provider = newProvider(url);
  const oidcCaFile = join(dir, `${randomUUID()}.crt`);
  await writeFile(oidcCaFile, ca);
  return {
    config: { oidcIssuer: url, oidcAudience: 'wildgate', oidcCaFile },
    server,
    /** Replaces the signing key. The old one is no longer published. */
    rotate: () => void (provider = newProvider(url)),
    async token(sub: string, { audience = 'wildgate', seconds = 600, claims }: TokenOptions = {}) {
      const token = new provider.IdToken({}, { client: await provider.Client.find(audience) });
      for (const [name, value] of Object.entries({ sub, ...claims })) token.set(name, value);
      return token.issue({ use: 'idtoken', expiresAt: Math.floor(Date.now() / 1000) + seconds });
    },
  };
}
