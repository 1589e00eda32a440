import { once } from 'node:events';
import { connect, constants, type Http2ServerResponse } from 'node:http2';
import { get } from 'node:https';
import { buffer } from 'node:stream/consumers';
import t, { type Test } from 'tap';
import { createAuthority, issueServing } from '../../server/certificates.ts';
import { listen } from '../../server/listener.ts';
import { eventually } from '../support/eventually.ts';
import { VirtualClock } from '../workspaces/sources/model/virtual-clock.ts';

const authority = await createAuthority('test');
const certificate = await issueServing(authority, ['127.0.0.1']);

/** A listener with one HTTP/2 request that is not answered yet. */
async function startRequest(t: Test) {
  const clock = new VirtualClock();
  let exchange;
  const listener = await listen({
    host: '127.0.0.1',
    port: 0,
    certificate,
    maxHeaderBytes: 65_536,
    clock,
    addRoutes: (app) =>
      app.get('/', ({ transport }, reply) => {
        exchange = { signal: transport.signal, response: reply.hijack().raw };
      }),
  });
  const session = connect(`https://127.0.0.1:${listener.port}`, { ca: authority.cert }).on('error', () => {});
  t.teardown(() => {
    session.destroy();
    return Promise.all([listener.close(), clock.advance(20_000)]);
  });
  const stream = session.request({ ':path': '/api' }).on('error', () => {});
  const latest = () => exchange;
  return { clock, listener, session, stream: stream.resume(), exchange: await eventually(latest), latest };
}

await t.test('an HTTP/2 session stays while a request is open, however quiet, and goes once unused', async (t) => {
  const { clock, session, exchange } = await startRequest(t);
  await clock.advance(3_600_000);
  await new Promise((resolve) => session.ping(resolve));
  t.notOk(session.closed);

  exchange.response.end();
  await eventually(() => exchange.signal.aborted);
  await clock.advance(72_000);
  t.ok(await eventually(() => session.closed));
});

for (const name of ['NGHTTP2_NO_ERROR', 'NGHTTP2_CANCEL'] as const)
  for (const isWhole of [false, true])
    await t.test(`${name} from a client that is behind ends ${isWhole ? 'a whole' : 'an open'} answer`, async (t) => {
      const { clock, session, stream, exchange } = await startRequest(t);
      stream.pause();
      exchange.response.write(Buffer.alloc(2 ** 20));
      if (isWhole) exchange.response.end();
      await once(stream, 'response');
      stream.close(constants[name]);
      await eventually(() => (exchange.response as unknown as Http2ServerResponse).stream.closed);
      if (isWhole) await clock.advance(72_000);
      t.ok(await eventually(() => exchange.signal.aborted));
      t.notOk(session.closed, 'its connection goes on');
    });

await t.test('a listener that closes lets a request finish', async (t) => {
  const { clock, listener, stream, exchange } = await startRequest(t);
  const closed = listener.close();
  await clock.advance(9000);
  exchange.response.end('done');
  t.equal(String((await once(stream, 'data'))[0]), 'done');
  await closed;
});

await t.test('and lets an answer leave that has been ended but not sent, over HTTP/1.1', async (t) => {
  const { listener, exchange, latest } = await startRequest(t);
  exchange.response.end();
  const request = get(`https://127.0.0.1:${listener.port}/api`, { ca: authority.cert });
  const second = await eventually(() => latest() !== exchange && latest());
  second.response.end(Buffer.alloc(2 ** 25));
  const closed = listener.close();
  const [answer] = await once(request, 'response');
  t.equal((await buffer(answer)).length, 2 ** 25);
  await closed;
});

await t.test('and cuts one that takes more than 10 s', async (t) => {
  const { clock, listener, exchange } = await startRequest(t);
  await Promise.all([listener.close(), clock.advance(11_000)]);
  t.ok(await eventually(() => exchange.signal.aborted));
});
