/** Which tokens a workspace is asked about. A capture cannot show that, since it holds no token. */
import type { IncomingMessage } from 'node:http';
import { UnsecuredJWT } from 'jose';
import t from 'tap';
import { Authenticator } from '../../auth/authenticator.ts';
import type { Keys } from '../../auth/keys.ts';
import { Oidc } from '../../auth/oidc.ts';
import { systemClock as clock } from '../../lib/async/clock.ts';
import { constant } from '../../lib/async/live.ts';
import { Server } from '../../upstream/server.ts';
import { serveHttps } from './https.ts';

const userInfo = { username: 'ann', groups: ['ops'], extra: { 'authentication.kcp.io/cluster-name': ['1own'] } };

/** Only the workspace `own` knows any token. */
const kcp = await serveHttps(t, ({ url = '' }, response) => {
  const isKnown = url.endsWith('/tokenreviews') || url.startsWith('/clusters/own/');
  response.writeHead(isKnown ? 201 : 401, { 'content-type': 'application/json' });
  response.end(JSON.stringify(isKnown ? { status: { userInfo } } : {}));
});
const server = new Server(
  { origin: kcp.url, basePath: '', ca: kcp.ca, token: 'of-the-gateway' },
  { timeoutMs: 10_000 },
);
const claims = { usernameClaim: 'sub', groupsClaim: 'groups', prefix: '' };
const oidc = new Oidc({ issuer: kcp.url, audience: 'wildgate', algorithms: ['RS256'], ...claims });
t.teardown(() => server.close());
t.teardown(() => oidc.close());

const workspaces = (name: string) => ({ name, server, basePath: `/clusters/${name}`, healthPath: '', clock });
const authenticator = new Authenticator({
  keys: constant({} as Keys),
  refreshKeys: async () => {},
  oidc,
  reviewer: () => workspaces('home'),
  workspaces,
  clientCertificates: false,
  clock,
});
const jwt = (issuer: string, audience: string) => new UnsecuredJWT().setIssuer(issuer).setAudience(audience).encode();

/** The caller or the code of the refusal, and the reviews that were made, each with whose credentials. */
async function present(token: string, workspace?: string) {
  kcp.requests.length = 0;
  const request = { headers: { authorization: `Bearer ${token}` } } as IncomingMessage;
  const outcome = await authenticator
    .authenticate(request, new AbortController().signal, () => workspace)
    .catch(({ code }) => code);
  const reviews = kcp.requests.map(
    ({ url = '', headers }) =>
      `${url.split('/')[2]} as ${headers.authorization === `Bearer ${token}` ? 'itself' : 'the gateway'}`,
  );
  return { outcome, reviews };
}

t.test('a token that one workspace has accepted is remembered for that one alone', async (t) => {
  const token = jwt('https://tenant.example', 'any');
  const caller = {
    user: { name: 'wildgate:tenant:1own:ann', groups: [] },
    rights: { of: 'home', token, user: { name: 'ann', uid: undefined, groups: ['ops'], extra: userInfo.extra } },
    scope: { workspaces: ['own'] },
    expiresAt: undefined,
  };
  t.strictSame(await present(token, 'own'), { outcome: caller, reviews: ['home as the gateway', 'own as itself'] });
  t.strictSame(await present(token, 'own'), { outcome: caller, reviews: [] });
  t.strictSame(await present(token, 'other'), { outcome: 401, reviews: ['home as the gateway', 'other as itself'] });
  t.strictSame(await present(token), { outcome: 401, reviews: ['home as the gateway'] });
});

t.test(
  "a workspace may share the gateway's issuer, but never sees a token that is meant for the gateway",
  async (t) => {
    t.strictSame((await present(jwt(kcp.url, 'tenant'), 'own')).reviews, ['own as itself']);
    t.strictSame(await present(jwt(kcp.url, 'wildgate'), 'own'), { outcome: 401, reviews: [] });
  },
);

t.test('a token that is no JWT goes only to home', async (t) => {
  t.strictSame(await present('opaque', 'own'), { outcome: 401, reviews: ['home as the gateway'] });
});
