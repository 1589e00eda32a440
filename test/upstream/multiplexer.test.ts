import { once } from 'node:events';
import { constants, createSecureServer, type ServerHttp2Session, type ServerHttp2Stream } from 'node:http2';
import type { AddressInfo } from 'node:net';
import t, { type Test } from 'tap';
import { Lifetime, systemClock } from '../../lib/async/clock.ts';
import { createAuthority, issueServing } from '../../server/certificates.ts';
import { type Headers, readAll, streamOf } from '../../upstream/message.ts';
import { Server } from '../../upstream/server.ts';
import { send } from '../../upstream/upstream.ts';
import { serveHttps } from '../auth/https.ts';
import { eventually } from '../support/eventually.ts';
import { rejectionOf } from '../support/messages.ts';
import { startRelay } from '../support/relay.ts';

t.setTimeout(600_000);

function watcherOf(t: Test, origin: string, ca: string) {
  const server = new Server({ origin, basePath: '', ca, token: 'own' }, { timeoutMs: 60_000 });
  t.teardown(() => server.close());
  async function watch(path = '/', headers: Headers = {}) {
    const open = new Lifetime();
    const request = { method: 'GET', path, headers, endless: true, isWatch: true };
    return { body: streamOf(await server.send(request, undefined, open.signal)), end: () => open.end() };
  }
  return { server, watch };
}

/** An HTTP/2 server that accepts every watch, behind a relay. */
async function start(t: Test, maxConcurrentStreams = 100) {
  const authority = await createAuthority('test');
  const listener = createSecureServer({
    ...(await issueServing(authority, ['127.0.0.1'])),
    settings: { maxConcurrentStreams },
    allowHTTP1: true,
  });
  Object.assign(listener, { maxHeaderSize: 2 ** 20 });
  const streams = new Map<string, ServerHttp2Stream>();
  const sessions: ServerHttp2Session[] = [];
  const asked: Headers[] = [];
  listener.on('session', (session) => sessions.push(session.on('error', () => {})));
  listener.on('stream', (stream, headers) => {
    asked.push(headers);
    streams.set(headers[':path']!, stream);
    stream.on('error', () => {}).once('close', () => streams.delete(headers[':path']!));
    if (headers[':path'] === '/refused-once' && asked.length === 1) stream.close(constants.NGHTTP2_REFUSED_STREAM);
    else if (headers[':path'] !== '/unanswered') stream.respond();
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => void listener.close());
  const relay = await startRelay(t, `https://127.0.0.1:${(listener.address() as AddressInfo).port}`);
  return { ...watcherOf(t, relay.url, authority.cert), listener, streams, sessions, asked, relay };
}

t.jobs = 8;

t.test('watches share as few connections as the server allows, and leave none behind', async (t) => {
  const { watch, streams, relay } = await start(t, 10);
  const watches = await Promise.all(Array.from({ length: 25 }, (_, n) => watch(`/${n}`)));
  t.strictSame([streams.size, relay.connections], [25, 3]);
  for (const { end } of watches) end();
  await eventually(() => streams.size === 0 && relay.connections === 0);
});

t.test('a watch that is not read holds up its own sender and no other', async (t) => {
  const { watch, streams } = await start(t);
  const [slow, quick] = [await watch('/slow'), await watch('/quick')];
  const much = Buffer.alloc(8 * 2 ** 20, 'x');
  for (const path of ['/slow', '/quick']) streams.get(path)!.end(much);
  t.equal((await readAll(quick.body)).length, much.length);
  t.ok(streams.has('/slow') && slow.body.readableLength < 2 ** 20, 'little of it is held');
  t.equal((await readAll(slow.body)).length, much.length, 'and none is lost');
});

t.test('watches that are dropped with data unread give their places back', async (t) => {
  const { watch, streams, relay } = await start(t, 1);
  const { body, end } = await watch('/dropped');
  streams.get('/dropped')!.write(Buffer.alloc(2 ** 20));
  await eventually(() => body.readableLength >= body.readableHighWaterMark);
  end();
  await eventually(() => relay.connections === 0);
  t.equal(streams.size, 0);
});

type Started = Awaited<ReturnType<typeof start>>;
const breaks: Record<string, (started: Started) => unknown> = {
  'its stream is cancelled': ({ streams }) => streams.get('/')!.close(constants.NGHTTP2_CANCEL),
  'its stream fails': ({ streams }) => streams.get('/')!.destroy(new Error('failed')),
  'its connection is reset': ({ relay }) => relay.cut(),
  'its connection is closed': ({ sessions }) => sessions[0]!.destroy(),
  'its server is removed': ({ server }) => server.close(),
};
for (const [what, cause] of Object.entries(breaks)) {
  t.test(`a watch fails, and does not just end, when ${what}`, async (t) => {
    const started = await start(t);
    const { body } = await started.watch();
    // With data pending, Node's server sends no END_STREAM of its own before a reset.
    started.streams.get('/')!.write(Buffer.alloc(2 ** 20));
    await once(body, 'readable');
    cause(started);
    await t.rejects(readAll(body));
  });
}

t.test('a connection that has gone mute is given up, with all its watches', async (t) => {
  const { watch, relay, sessions } = await start(t);
  const first = await watch('/first');
  relay.mute();
  t.equal(await rejectionOf(watch('/second')), 'no answer within 5 s');
  await t.rejects(readAll(first.body));
  relay.restore();
  await watch('/third');
  t.equal(sessions.length, 2);
});

t.test('after a GOAWAY, open watches go on and new ones take a new connection', async (t) => {
  const { watch, streams, sessions } = await start(t);
  const { body } = await watch('/old');
  sessions[0]!.close();
  streams.get('/old')!.write('still ');
  await once(body, 'readable');
  await watch('/new');
  streams.get('/old')!.end('here');
  t.strictSame([String(await readAll(body)), sessions.length], ['still here', 2]);
});

t.test('a watch that is given up before its answer is cancelled upstream', async (t) => {
  const { server, streams } = await start(t);
  const asking = new Lifetime();
  const answer = server.send({ method: 'GET', path: '/unanswered', isWatch: true }, undefined, asking.signal);
  await eventually(() => streams.size === 1);
  asking.end(new Error('enough'));
  t.equal(await rejectionOf(answer), 'enough');
  await eventually(() => streams.size === 0);
});

t.test('a watch that is given up does not wait for its connection', async (t) => {
  const { server, relay } = await start(t);
  relay.mute();
  const asking = new Lifetime();
  const answer = server.send({ method: 'GET', path: '/', isWatch: true }, undefined, asking.signal);
  asking.end(new Error('enough'));
  t.equal(await rejectionOf(answer), 'enough');
});

t.test('a watch that the server refused unread is sent once more', async (t) => {
  const { server, asked } = await start(t);
  const upstream = { name: 'it', server, basePath: '', healthPath: '', clock: systemClock };
  const { code } = await send(upstream, { method: 'GET', path: '/refused-once', isWatch: true }, new Lifetime().signal);
  t.strictSame([code, asked.length], [200, 2]);
});

t.test('a watch that is too large for HTTP/2 goes over HTTP/1.1', async (t) => {
  const { watch, listener } = await start(t);
  listener.on('request', (request, response) => response.end(request.httpVersion));
  for (const { body } of [await watch(`/${'a'.repeat(70_000)}`), await watch('/', { a: Array(600).fill('b') })])
    t.equal(String(await readAll(body)), '1.1');
});

t.test('headers arrive as they do over HTTP/1.1, and none can hide another', async (t) => {
  const { watch, asked } = await start(t);
  await watch('/', {
    'impersonate-user': 'Jos\xc3\xa9',
    'impersonate-group': ['a', 'b'],
    'impersonate-uid': undefined,
  });
  t.hasStrict(asked[0], {
    authorization: 'Bearer own',
    'impersonate-user': 'Jos\xc3\xa9',
    'impersonate-group': 'a, b',
  });
  for (const name of ['a\0b', 'a\r\nb'])
    await t.rejects(watch('/', { 'impersonate-user': name }), { code: 'ERR_INVALID_CHAR' });
  t.equal(asked.length, 1);
});

t.test('a server that allows no streams counts as down', async (t) => {
  const { watch, relay } = await start(t, 0);
  t.equal(await rejectionOf(watch()), 'it takes no requests on a new connection');
  await eventually(() => relay.connections === 0);
});

t.test('a server without HTTP/2 gets its watches over HTTP/1.1', async (t) => {
  const { url, ca } = await serveHttps(t, (request, response) => response.end(request.httpVersion));
  const { watch } = watcherOf(t, url, ca);
  for (const { body } of await Promise.all([watch(), watch()])) t.equal(String(await readAll(body)), '1.1');
});
