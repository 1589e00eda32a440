import { once } from 'node:events';
import type { Duplex } from 'node:stream';
import t from 'tap';
import { CLUSTER_HEADER, refused } from '../routes/stage.ts';
import { askToUpgrade, declined, PROTOCOLS } from '../routes/upgrades.ts';
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { startGateway } from '../support/gateway.ts';
import type { Expected } from '../support/messages.ts';
import { startRelay } from '../support/relay.ts';
import { behindDocuments } from './documents.ts';

t.setTimeout(600_000);

const EXEC = '/api/v1/namespaces/default/pods/pod/exec';

const { upstream, documents, gateway, world } = await behindDocuments(t, { alpha: '' });
const hasty = await startGateway(t, world, { manageFleet: false, upstreamTimeoutSeconds: 3 });
const client = await gateway.client('/clusters/alpha');
/** Sockets that asked for an upgrade and that the gateway has not closed. */
const open = new Set<Duplex>();
let answer = (_socket: Duplex, _protocol?: string): unknown => undefined;
upstream.server.on('upgrade', ({ headers }, socket: Duplex) => {
  open.add(socket.on('error', () => {}).once('close', () => open.delete(socket)));
  socket.once('end', () => socket.destroy()).resume();
  answer(socket, headers.upgrade);
});

const replying = (head: string) => (socket: Duplex) =>
  socket.write(`HTTP/1.1 ${head}\r\ncontent-length: 7\r\n\r\nno exec`);

const echoing: typeof answer = (socket, protocol) => {
  socket.write(`HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${protocol}\r\n\r\n`);
  socket.pipe(socket);
};

async function openTunnel(through: Client, protocol: string): Promise<Duplex> {
  answer = echoing;
  const [, socket] = await once(askToUpgrade(through, protocol, EXEC), 'upgrade');
  return socket.on('error', () => {});
}

const refusals: [string, typeof answer, number, Expected][] = [
  ['declines in plain text', replying('400 Bad Request'), 400, 'no exec'],
  ['forbids it', replying('403 Forbidden'), 403, 'no exec'],
  ['redirects', replying('302 Found\r\nlocation: /elsewhere'), 503, /redirect/],
  ['hangs up', (socket) => socket.destroy(), 503, /alpha/],
];

for (const protocol of PROTOCOLS) {
  for (const [title, script, code, message] of refusals) {
    await t.test(`when the server ${title}, a ${protocol} client gets a Status and nothing stays open`, async (t) => {
      answer = script;
      refused(t, await declined(client, protocol, EXEC), code, message);
      await eventually(() => open.size === 0);
    });
  }

  await t.test(`a ${protocol} handshake has a deadline, and an open tunnel has none`, async (t) => {
    const client = await hasty.client('/clusters/alpha');
    const socket = await openTunnel(client, protocol);
    answer = () => {};
    refused(t, await declined(client, protocol, EXEC), 503, /alpha/);
    socket.write('ping');
    t.equal(String(await once(socket, 'data')), 'ping');
    socket.destroy();
    await eventually(() => open.size === 0);
  });

  await t.test(`a ${protocol} tunnel ends when its server leaves`, async (t) => {
    const socket = await openTunnel(client, protocol);
    for (const served of open) served.destroy();
    await t.resolves(once(socket.resume(), 'close'));
  });

  await t.test(`the gateway outlives ${protocol} clients that reset a tunnel or a handshake`, async (t) => {
    const relay = await startRelay(t, client.target.url);
    await openTunnel(client.at(relay.url), protocol);
    answer = () => {};
    askToUpgrade(client.at(relay.url), protocol, EXEC).on('error', () => {});
    await eventually(() => open.size === 2);
    relay.cut();
    await eventually(() => open.size === 0);
    t.equal((await client.at('/').request('GET', '/livez')).status, 200);
  });
}

await t.test("the proxy subresource passes a workload's own requests and answers, and no credential", async (t) => {
  const path = '/api/v1/namespaces/default/pods/pod/proxy/a/b';
  documents[path] = (request, response) => {
    request.pipe(response.writeHead(404, { 'content-type': 'text/plain', 'set-cookie': 'a=b', 'audit-id': 'other' }));
  };
  const claims = { cookie: 'c=d', 'x-remote-user': 'admin' };
  const headers = { 'content-type': 'text/plain', 'x-own': 'kept', ...claims };
  const answer = await client.request('POST', `${path}?c=d`, { body: 'not { JSON', headers });
  t.hasStrict(answer, { status: 404, body: 'not { JSON', headers: { [CLUSTER_HEADER]: 'alpha' } });
  t.notOk(answer.headers['set-cookie']);
  t.ok(
    gateway.logs.some(({ reqId }) => reqId === answer.headers['audit-id']),
    "the request's id is the gateway's",
  );

  const sent = upstream.requests.filter(({ url }) => url === `${path}?c=d`).map(({ headers }) => headers);
  t.strictSame(
    sent.map((headers) => [headers['x-own'], headers.authorization]),
    [['kept', 'Bearer alpha']],
  );
  t.same(
    Object.keys(claims).filter((name) => name in sent[0]!),
    [],
  );
});
