import { once } from 'node:events';
import { createSecureServer, Http2ServerRequest } from 'node:http2';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pino } from 'pino';
import t, { type Test } from 'tap';
import { Lifetime, systemClock } from '../../lib/async/clock.ts';
import { createAuthority, issueServing } from '../../server/certificates.ts';
import { Health } from '../../upstream/health.ts';
import { type HttpRequest, readAll } from '../../upstream/message.ts';
import { askReadyz } from '../../upstream/readyz.ts';
import { Server } from '../../upstream/server.ts';
import { send } from '../../upstream/upstream.ts';
import { eventually } from '../support/eventually.ts';
import { VirtualClock } from '../workspaces/sources/model/virtual-clock.ts';

const authority = await createAuthority('test');
const tls = await issueServing(authority, ['127.0.0.1']);
const missing = '/api/v1/namespaces/default/configmaps/paint';
const page = { isBulk: true, isLarge: true };

interface Answer {
  statusCode: number;
  end(body: string): unknown;
}

/** A server that never answers `/slow`, and otherwise echoes the method and the body. */
async function start(t: Test, { http2 = true } = {}) {
  const seen = { connections: 0, slow: 0, missing: 0, breaksHttp2: false, mutesHttp2: false };
  async function handle(request: Readable & { url?: string; method?: string }, response: Answer): Promise<unknown> {
    if (seen.breaksHttp2 && request instanceof Http2ServerRequest) return request.stream.session?.destroy();
    if (seen.mutesHttp2 && request instanceof Http2ServerRequest) return undefined;
    if (request.url === '/slow') return seen.slow++;
    if (request.url !== missing) return response.end(`${request.method} ${await text(request)}`);
    seen.missing++;
    response.statusCode = 404;
    return response.end(JSON.stringify({ message: 'configmaps "paint" not found' }));
  }
  const onRequest = (...given: Parameters<typeof handle>) => void handle(...given);
  const listener = http2 ? createSecureServer({ ...tls, allowHTTP1: true }, onRequest) : createServer(tls, onRequest);
  listener.on('secureConnection', () => seen.connections++);
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const origin = `https://127.0.0.1:${(listener.address() as AddressInfo).port}`;
  const server = new Server({ origin, basePath: '', ca: authority.cert }, { timeoutMs: 60_000 });
  const running = new Lifetime().defer(() => listener.close()).defer(() => server.close());
  t.teardown(() => running.end());
  const { signal } = running;
  const ask = async (request: Partial<HttpRequest>) =>
    String(await readAll((await server.send({ method: 'GET', path: '/', ...request }, undefined, signal)).body));
  const hang = (count: number, request?: Partial<HttpRequest>) => {
    for (let n = 0; n < count; n++) ask({ path: '/slow', ...request }).catch(() => {});
  };
  return { seen, server, signal, ask, hang };
}

await t.test('200 pages of lists at once take two connections, and hold up no other request', async (t) => {
  const { seen, ask, hang } = await start(t);
  hang(200, page);
  await eventually(() => seen.slow === 200);
  t.equal(await ask({ isBulk: true }), 'GET ');
  t.equal(seen.connections, 2);
  t.equal(await ask({ isProbe: true }), 'GET ');
});

await t.test('lookups share one connection from the first on', async (t) => {
  const { seen, ask } = await start(t);
  await ask({ isBulk: true });
  await Promise.all(Array.from({ length: 20 }, () => ask({ isBulk: true })));
  t.equal(seen.connections, 1);
});

await t.test("past 64 connections, clients' requests share one, and none waits for a slow one", async (t) => {
  const { seen, ask, hang } = await start(t);
  hang(100, { method: 'POST', body: Buffer.from('to a webhook') });
  await eventually(() => seen.slow === 100);
  t.equal(await ask({ method: 'PUT', body: Buffer.from('a Lease') }), 'PUT a Lease');
  t.equal(await ask({ method: 'DELETE', body: Buffer.from('options') }), 'DELETE options');
  t.equal(seen.connections, 65);
  t.equal(await ask({ endless: true }), 'GET ');
  t.equal(seen.connections, 66, 'a log has its own');
});

await t.test('without HTTP/2, bulk reads wait for a connection, and nothing else does', async (t) => {
  const { seen, ask, hang } = await start(t, { http2: false });
  hang(40, page);
  await eventually(() => seen.slow === 17);
  t.equal(await ask({ method: 'PUT', body: Buffer.from('a Lease') }), 'PUT a Lease');
  t.equal(seen.slow, 17);
});

await t.test("the storage's own 404 is believed over either protocol", async (t) => {
  const { seen, server, signal } = await start(t);
  const health = new Health({ log: { info() {}, warn() {}, error() {}, debug() {} }, signal });
  const upstream = { name: 'alpha', server, basePath: '', healthPath: '', clock: systemClock, health };
  const lookUp = () => send(upstream, { method: 'GET', path: missing, ...page }, signal);
  await Promise.all(Array.from({ length: 20 }, lookUp));
  t.strictSame(seen, { connections: 2, slow: 0, missing: 20, breaksHttp2: false, mutesHttp2: false });
});

t.test('a probe shares the HTTP/2 connection, and asks again on its own if that one breaks', async (t) => {
  const { seen, server, signal, ask } = await start(t);
  const upstream = { name: 'alpha', server, basePath: '', healthPath: '', clock: systemClock };
  const probe = () => askReadyz(upstream, 30_000, signal, { mayShare: true });
  await ask({ isBulk: true });
  t.strictSame([await probe(), seen.connections], [{ type: 'ready' }, 1]);
  seen.breaksHttp2 = true;
  t.strictSame([await probe(), seen.connections], [{ type: 'ready' }, 2]);
});

t.test('a server whose HTTP/2 connection alone is mute is not taken for silent', async (t) => {
  const { seen, server, signal } = await start(t);
  const health = new Health({ log: pino({ enabled: false }), signal });
  const clock = new VirtualClock();
  const own = health.ofServer({ name: 'alpha', server, basePath: '', healthPath: '', clock });
  seen.mutesHttp2 = true;
  void own.confirm();
  await clock.advance(4000);
  t.equal(await eventually(() => own.state.phase !== 'unknown' && own.state.phase), 'up');
});

t.test('without HTTP/2, a probe does not wait behind lists', async (t) => {
  const { seen, server, signal, hang } = await start(t, { http2: false });
  hang(20, { isBulk: true });
  await eventually(() => seen.slow === 16);
  const upstream = { name: 'alpha', server, basePath: '', healthPath: '', clock: systemClock };
  t.strictSame(await askReadyz(upstream, 30_000, signal, { mayShare: true }), { type: 'ready' });
});
