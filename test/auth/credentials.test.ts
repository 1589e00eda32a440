import { decodeJwt } from 'jose';
import t from 'tap';
import { bearerProtocol } from '../../auth/authenticator.ts';
import { eventually } from '../support/eventually.ts';
import { unauthorized } from '../support/messages.ts';
import { scratchFolder } from '../support/scratch.ts';
import { MIRROR, startMirrored } from './scripted.ts';
import { execPath, upgrade } from './tunnels.ts';

const dir = await scratchFolder(t);
const { gateway, home, member, clientWith, mirror } = await startMirrored(t, dir);
const client = await gateway.client('/');
const token = String(client.target.token);
const PROXY = '/clusters/member/api/v1/namespaces/default/services/web/proxy/page';
const EXEC = `/clusters/member${execPath('pod')}`;

await t.test("a caller's credentials and claims of identity reach no API server, workload or tunnel", async (t) => {
  const headers = {
    'x-remote-user': 'claimed',
    'x-remote-group': 'claimed',
    'x-remote-extra-scopes': 'claimed',
    'x-forwarded-for': 'claimed',
    'proxy-authorization': 'claimed',
    cookie: 'claimed',
  };
  member.server.on('upgrade', (_request, socket) =>
    socket.end('HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: any\r\n\r\n'),
  );
  const protocols = `v4.channel.k8s.io, ${bearerProtocol}${Buffer.from(token).toString('base64url')}`;
  member.requests.length = 0;
  await client.get(MIRROR, { headers });
  await client.get(PROXY, { headers });
  await upgrade(client, EXEC, 'spdy', headers);
  await upgrade(clientWith({}), EXEC, 'websocket', { ...headers, 'sec-websocket-protocol': protocols });
  const arrived = member.requests.filter(({ url }) => url?.includes('/namespaces/'));
  t.same(
    arrived.map(({ headers }) => headers.authorization),
    Array(4).fill('Bearer for-member'),
  );
  t.notMatch(JSON.stringify(arrived), /claimed|bearer\./);
});

await t.test('Impersonate-* headers are refused', async (t) => {
  for (const name of ['Impersonate-User', 'Impersonate-Group', 'Impersonate-Uid', 'Impersonate-Extra-Scopes']) {
    t.equal((await client.request('GET', MIRROR, { headers: { [name]: 'claimed' } })).status, 403, name);
    t.equal((await upgrade(client, EXEC, 'spdy', { [name]: 'claimed' })).status, 403);
  }
  t.notMatch(JSON.stringify(member.requests), 'claimed');
});

await t.test('a redirect is neither followed nor relayed', async (t) => {
  for (const path of [MIRROR, PROXY]) {
    const { status, headers } = await client.request('GET', `${path}?redirect=${home.url}/lured`);
    t.same([status, headers.location], [503, undefined]);
  }
  t.notMatch(JSON.stringify(home.requests), 'lured');
});

await t.test("an unknown token is reviewed by home alone, and a damaged one of the gateway's by nobody", async (t) => {
  const reviews = ({ requests }: typeof home) => requests.filter(({ url }) => url?.endsWith('tokenreviews')).length;
  t.hasStrict(await mirror({ token: `${token.slice(0, -8)}AAAAAAAA` }), {
    status: 401,
    body: { message: unauthorized('the token is damaged') },
  });
  t.equal((await mirror({ token: 'unknown' })).status, 401);
  t.same([reviews(home), reviews(member)], [1, 0]);

  const closed = await startMirrored(t, dir, { upstreamTokens: false });
  t.equal((await closed.mirror({ token: 'unknown' })).status, 401);
  t.equal(reviews(closed.home), 0);
});

await t.test('only the health checks need no credentials', async (t) => {
  const paths = ['/livez', '/readyz', '/healthz', '/version', '/apis', '/flat/readyz', '/openapi/v3', '/clusters/!'];
  const answers = await Promise.all(paths.map((path) => clientWith({}).request('GET', path)));
  t.same(
    answers.map(({ status }) => status),
    [200, 200, 401, 401, 401, 401, 401, 401],
  );
});

await t.test('a refused caller starts no watch upstream', async (t) => {
  const callers = [{}, { token: 'unknown' }, (await gateway.client('/clusters/member')).target];
  const service = '/services/apiexport/home/widgets/api/v1/configmaps?watch=true';
  home.requests.length = member.requests.length = 0;
  const statuses = [];
  for (const { token } of [
    ...callers,
    (await gateway.client('/services/apiexport/home/widgets', { as: 'eve' })).target,
  ])
    statuses.push((await clientWith({ token }).request('GET', service)).status);
  t.same(statuses, [401, 401, 403, 403]);
  const asked = [...home.requests, ...member.requests].map(({ url }) => url?.split('/').at(-1));
  t.same(new Set(asked), new Set(['tokenreviews', 'subjectaccessreviews', 'readyz']));
});

await t.test('each request leaves one audit line, with no credential, query or body', async (t) => {
  const lineOf = async (asking: Promise<{ headers: Record<string, unknown> }>) => {
    const id = (await asking).headers['audit-id'];
    await eventually(() => gateway.logs.some(({ reqId }) => reqId === id));
    const lines = gateway.logs.filter(({ reqId }) => reqId === id);
    t.equal(lines.length, 1);
    return lines[0];
  };
  const ann = await gateway.client('/', { as: 'ann', asGroups: ['ops'], readOnly: true });
  const object = { virtualWorkspace: '/', resource: 'configmaps', namespace: 'default', name: 'mirror' };
  t.hasStrict(await lineOf(ann.request('GET', `${MIRROR}?note=confidential`)), {
    ...object,
    caller: 'ann',
    groups: ['ops'],
    workspace: 'member',
    verb: 'get',
    code: 200,
    decision: 'allow',
    reason: 'allowed by RBAC and the grant',
  });
  t.hasStrict(await lineOf(ann.request('PUT', MIRROR, { body: { data: 'confidential' } })), {
    ...object,
    caller: 'ann',
    workspace: 'member',
    verb: 'update',
    decision: 'deny',
    reason: 'Forbidden: the token is read-only.',
  });
  t.hasStrict(await lineOf(client.request('PUT', MIRROR, { body: '{"confidential' })), {
    caller: `wildgate:token:${decodeJwt(token).jti}`,
    decision: 'error',
    reason: 'BadRequest',
  });
  t.hasStrict(await lineOf(mirror({ token: 'confidential' })), { path: MIRROR, code: 401, decision: 'deny' });
  t.notMatch(JSON.stringify(gateway.logs), new RegExp(`confidential|for-member|${token}`));
});

await t.test('W3C trace headers reach the API server as they came', async (t) => {
  const headers = {
    traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`,
    tracestate: 'vendor=1',
    baggage: 'tenant=a',
  };
  member.requests.length = 0;
  await client.request('GET', MIRROR, { headers });
  t.hasStrict(member.requests.find(({ url }) => url?.includes('/namespaces/'))?.headers, headers);
});
