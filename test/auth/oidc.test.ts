import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { scratchFolder } from '../support/scratch.ts';
import { startIssuer } from './issuer.ts';
import { startMirrored } from './scripted.ts';

const dir = await scratchFolder(t);
const issuer = await startIssuer(t, dir);
const { mirror, home } = await startMirrored(t, dir, issuer.config);
const refused = (message: string | RegExp) => ({ status: 401, body: { reason: 'Unauthorized', message } });

await t.test("an ID token's user and groups are impersonated, under the prefix", async (t) => {
  const token = await issuer.token('ann', { claims: { groups: ['ops', 'system:masters'] } });
  t.has((await mirror({ token })).body.headers, {
    authorization: 'Bearer for-member',
    'impersonate-user': 'oidc:ann',
    'impersonate-group': 'oidc:ops, oidc:system:masters',
  });
});

await t.test("the issuer's bad tokens are refused, and go to no cluster", async (t) => {
  const [header, claims, signature] = (await issuer.token('ann')).split('.');
  const otherClaims = (await issuer.token('admin')).split('.')[1];
  const table = [
    [await issuer.token('ann', { audience: 'other' }), '"aud"'],
    [await issuer.token('ann', { audience: 'probabilistic', claims: { aud: 'wildgate' } }), '"alg"'],
    [await issuer.token('ann', { audience: 'shared', claims: { aud: 'wildgate' } }), '"alg"'],
    [`${Buffer.from('{"alg":"none"}').toString('base64url')}.${claims}.`, '"alg"'],
    [`${header}.${otherClaims}.${signature}`, 'signature'],
    [await issuer.token('ann', { seconds: -5 }), '"exp"'],
    [await issuer.token('ann', { claims: { groups: [1] } }), 'not a list of names'],
    [await issuer.token('ann\r\nImpersonate-Group: system:masters'), 'cannot be the name'],
  ] as const;
  for (const [token, why] of table) t.match(await mirror({ token }), refused(why), why);
  t.notMatch(JSON.stringify(home.requests), 'tokenreviews');
});

await t.test("another issuer's token is refused", async (t) => {
  t.match(await mirror({ token: await (await startIssuer(t, dir)).token('ann') }), refused('knows the token'));
});

await t.test('a token that was accepted is refused once it expires', async (t) => {
  const token = await issuer.token('ann', { seconds: 2 });
  await eventually(async () => (await mirror({ token })).status === 401);
  t.match(await mirror({ token }), refused('"exp"'));
});

await t.test('with no prefix, reserved names and unverified addresses are refused', async (t) => {
  const { mirror } = await startMirrored(t, dir, { ...issuer.config, oidcPrefix: '', oidcUsernameClaim: 'email' });
  const withClaims = async (claims: Record<string, unknown>) => mirror({ token: await issuer.token('1', { claims }) });
  const email = 'ann@example.com';
  t.has((await withClaims({ email })).body.headers, { 'impersonate-user': email });
  t.match(await withClaims({ email, email_verified: false }), refused('not verified'));
  t.match(await withClaims({ email: 'system:admin' }), refused('reserved'));
  t.match(await withClaims({ email, groups: ['wildgate:workspaces'] }), refused('reserved'));
  t.match(await withClaims({}), refused('no email claim'));
});

await t.test('a rotated key is taken up, and the retired one refused', async (t) => {
  const retired = await issuer.token('bob');
  issuer.rotate();
  const token = await issuer.token('bob');
  await eventually(async () => (await mirror({ token })).status === 200);
  t.match(await mirror({ token: retired }), refused('no applicable key'));
});

await t.test('an issuer that cannot be verified gives 503, since the token may be good', async (t) => {
  const { mirror } = await startMirrored(t, dir, { ...issuer.config, oidcCaFile: undefined });
  t.match(await mirror({ token: await issuer.token('ann') }), { status: 503, body: { message: 'OIDC issuer' } });
});
