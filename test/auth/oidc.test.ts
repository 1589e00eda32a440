import { mock } from 'node:test';
import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { unauthorized, UNKNOWN_TOKEN } from '../support/messages.ts';
import { scratchFolder } from '../support/scratch.ts';
import { startIssuer } from './issuer.ts';
import { startMirrored } from './scripted.ts';

const dir = await scratchFolder(t);
const issuer = await startIssuer(t, dir);
const { mirror, home } = await startMirrored(t, dir, issuer.config);
const refused = (message: string) => ({ status: 401, body: { reason: 'Unauthorized', message } });
const invalid = (why: string) => unauthorized(`the ID token is not valid (${why})`);
const reserved = (name: string) =>
  unauthorized(`${JSON.stringify(name)} is reserved, or cannot be the name of a user or a group`);
const BAD_ALGORITHM = invalid('"alg" (Algorithm) Header Parameter value not allowed');
const EXPIRED = invalid('"exp" claim timestamp check failed');

await t.test("an ID token's user and groups are impersonated, under the prefix", async (t) => {
  const token = await issuer.token('ann', { claims: { groups: ['ops', 'system:masters'] } });
  t.hasStrict((await mirror({ token })).body.headers, {
    authorization: 'Bearer for-member',
    'impersonate-user': 'oidc:ann',
    'impersonate-group': 'oidc:ops, oidc:system:masters',
  });
});

await t.test("the issuer's bad tokens are refused, and go to no cluster", async (t) => {
  const [header, claims, signature] = (await issuer.token('ann')).split('.');
  const otherClaims = (await issuer.token('admin')).split('.')[1];
  const table = [
    [await issuer.token('ann', { audience: 'other' }), invalid('unexpected "aud" claim value')],
    [await issuer.token('ann', { audience: 'probabilistic', claims: { aud: 'wildgate' } }), BAD_ALGORITHM],
    [await issuer.token('ann', { audience: 'shared', claims: { aud: 'wildgate' } }), BAD_ALGORITHM],
    [`${Buffer.from('{"alg":"none"}').toString('base64url')}.${claims}.`, BAD_ALGORITHM],
    [`${header}.${otherClaims}.${signature}`, invalid('signature verification failed')],
    [await issuer.token('ann', { seconds: -5 }), EXPIRED],
    [
      await issuer.token('ann', { claims: { groups: [1] } }),
      unauthorized("the ID token's groups claim is not a list of names"),
    ],
    [
      await issuer.token('ann\r\nImpersonate-Group: system:masters'),
      reserved('oidc:ann\r\nImpersonate-Group: system:masters'),
    ],
  ] as const;
  for (const [token, why] of table) t.hasStrict(await mirror({ token }), refused(why), why);
  t.notMatch(JSON.stringify(home.requests), 'tokenreviews');
});

await t.test("another issuer's token is refused", async (t) => {
  t.hasStrict(await mirror({ token: await (await startIssuer(t, dir)).token('ann') }), refused(UNKNOWN_TOKEN));
});

await t.test('a token that was accepted is refused once it expires', async (t) => {
  const token = await issuer.token('ann', { seconds: 2 });
  await eventually(async () => (await mirror({ token })).status === 401);
  t.hasStrict(await mirror({ token }), refused(EXPIRED));
});

await t.test('with no prefix, reserved names and unverified addresses are refused', async (t) => {
  const { mirror } = await startMirrored(t, dir, { ...issuer.config, oidcPrefix: '', oidcUsernameClaim: 'email' });
  const withClaims = async (claims: Record<string, unknown>) => mirror({ token: await issuer.token('1', { claims }) });
  const email = 'ann@example.com';
  t.hasStrict((await withClaims({ email })).body.headers, { 'impersonate-user': email });
  t.hasStrict(
    await withClaims({ email, email_verified: false }),
    refused(unauthorized("the ID token's email is not verified")),
  );
  t.hasStrict(await withClaims({ email: 'system:admin' }), refused(reserved('system:admin')));
  t.hasStrict(await withClaims({ email, groups: ['wildgate:workspaces'] }), refused(reserved('wildgate:workspaces')));
  t.hasStrict(await withClaims({}), refused(unauthorized('the ID token has no email claim')));
});

await t.test('a rotated key is taken up, and the retired one refused', async (t) => {
  const retired = await issuer.token('bob');
  issuer.rotate();
  const token = await issuer.token('bob');
  await eventually(async () => (await mirror({ token })).status === 200);
  t.hasStrict(await mirror({ token: retired }), refused(invalid('no applicable key found in the JSON Web Key Set')));
});

await t.test('an issuer that cannot be verified gives 503, since the token may be good', async (t) => {
  const { mirror } = await startMirrored(t, dir, { ...issuer.config, oidcCaFile: undefined });
  t.match(await mirror({ token: await issuer.token('ann') }), { status: 503, body: { message: 'OIDC issuer' } });
});

await t.test("a token from an issuer whose clock is ahead is accepted, up to kube-apiserver's minute", async (t) => {
  const validIn = async (seconds: number) =>
    (await mirror({ token: await issuer.token('ann', { claims: { nbf: Math.floor(Date.now() / 1000) + seconds } }) }))
      .status;
  t.same([await validIn(50), await validIn(120)], [200, 401]);
});

await t.test('keys are read again every ten minutes, and kept while the issuer is down', async (t) => {
  const own = await startIssuer(t, dir);
  const { mirror } = await startMirrored(t, dir, own.config);
  const newToken = () => own.token('ann', { seconds: 7200 });
  const [retired, unusedRetired] = [await newToken(), await own.token('bob', { seconds: 7200 })];
  t.equal((await mirror({ token: retired })).status, 200);
  mock.timers.enable({ apis: ['Date'], now: Date.now() });
  t.teardown(() => mock.timers.reset());

  own.rotate();
  mock.timers.tick(601_000);
  t.equal((await mirror({ token: unusedRetired })).status, 401);
  const token = await newToken();
  own.server.close();
  own.server.closeAllConnections();
  mock.timers.tick(601_000);
  t.equal((await mirror({ token })).status, 200);
});
