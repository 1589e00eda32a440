import t from 'tap';
import { list, MAPS, object, recording, replaying } from './rig.ts';

const watchFrom = (version: number) => `${MAPS}?watch=true&resourceVersion=${version}`;

t.test('a request matches by server, method, path, sorted query, form and body, in order for each', async (t) => {
  const tape = recording();
  for (const answer of ['first', 'second']) await tape.exchange(`GET ${MAPS}?limit=5&labelSelector=a`, answer);
  await tape.exchange(`GET ${MAPS}?limit=5&labelSelector=a`, 'elsewhere', { origin: 'https://two.test' });
  const table = { headers: { accept: 'application/json;as=Table;g=meta.k8s.io;v=v1' } };
  await tape.exchange(`GET ${MAPS}?limit=5&labelSelector=a`, 'table', table);
  for (const name of ['a', 'b']) await tape.exchange(`POST ${MAPS}`, name, { body: { kind: 'X', name } });

  const { send, report } = replaying(t, tape);
  const line = `GET ${MAPS}?labelSelector=a&limit=5`;
  t.strictSame(
    [(await send(line)).body, (await send(line)).body, (await send(line)).body],
    ['first', 'second', 'second'],
  );
  t.equal((await send(line, { origin: 'https://two.test' })).body, 'elsewhere');
  t.equal((await send(line, table)).body, 'table');
  t.equal((await send(`POST ${MAPS}`, { body: { name: 'b', kind: 'X' } })).body, 'b');
  t.strictSame(report(), { unmatched: [], missing: [`POST https://one.test${MAPS}`] }, 'one write is still owed');
});

t.test('an unmatched request fails with the nearest one and the difference', async (t) => {
  const tape = recording();
  await tape.exchange(`GET ${MAPS}/a`, {});
  for (const name of ['a', 'b']) await tape.exchange(`PUT ${MAPS}/${name}`, {}, { body: { data: { colour: 'red' } } });
  await tape.exchange(`POST ${MAPS}`, {}, { body: {} });

  const { send, report } = replaying(t, tape);
  const { code, body } = await send(`PUT ${MAPS}/b?force=true`, { body: { data: { colour: 'blue' } } });
  t.equal(code, 400);
  t.strictSame(report().unmatched[0]?.split('\n'), [
    `PUT https://one.test${MAPS}/b?force=true is not in the capture. The nearest is PUT https://one.test${MAPS}/b`,
    '  body.data.colour: recorded "red", sent "blue"',
    '  ?force: recorded nothing, sent true',
  ]);
  t.equal(body.message, `Replay: ${report().unmatched[0]}`);
  t.equal((await send(`POST ${MAPS}`, { body: {} })).code, 200);
  t.equal(
    (await send(`POST ${MAPS}`, { body: {} })).body.message,
    `Replay: POST https://one.test${MAPS} was sent more often than it was recorded.`,
  );
  t.equal(
    (await send('GET /api/v1/namespaces/default/pods/a/log')).body.message,
    'Replay: GET https://one.test/api/v1/namespaces/default/pods/a/log is a log, a tunnel or a proxy request, which no capture holds.',
  );
});

t.test('an event waits for the requests before it: for a write always, for a read a while', async (t) => {
  const tape = recording();
  const emit = await tape.watch(watchFrom(1));
  await tape.exchange(`GET ${MAPS}/a`, {});
  await emit('ADDED', object('a', 2));
  await tape.exchange(`GET ${MAPS}/b`, {});
  await emit('ADDED', object('b', 3));
  await tape.exchange(`DELETE ${MAPS}/a`, {});
  await emit('DELETED', object('a', 4));

  const { send, watch, standStill } = replaying(t, tape);
  const seen = await watch(watchFrom(1));
  t.strictSame(await seen(), []);
  await send(`GET ${MAPS}/a`);
  t.strictSame(await seen(), ['ADDED a']);
  await standStill();
  t.strictSame(await seen(), ['ADDED a', 'ADDED b']);
  await standStill();
  t.strictSame(await seen(), ['ADDED a', 'ADDED b']);
  await send(`DELETE ${MAPS}/a`);
  t.strictSame(await seen(), ['ADDED a', 'ADDED b', 'DELETED a']);
});

t.test('a read shows a write just when that has been made, however often it is repeated', async (t) => {
  const tape = recording();
  for (const answer of ['old', 'old']) await tape.exchange(`GET ${MAPS}/a`, answer);
  await tape.exchange(`PATCH ${MAPS}/a/status`, {}, { body: {} });
  await tape.exchange(`GET ${MAPS}/a`, 'new');

  for (const reads of [0, 1, 5]) {
    const { send } = replaying(t, tape);
    for (let count = 0; count < reads; count++) t.equal((await send(`GET ${MAPS}/a`)).body, 'old');
    await send(`PATCH ${MAPS}/a/status`, { body: {} });
    t.equal((await send(`GET ${MAPS}/a`)).body, 'new', `after ${reads} reads`);
  }
});

t.test('probes, discovery, polling, conflicts and repeated writes hold nothing back', async (t) => {
  const tape = recording();
  await tape.exchange('GET /apis', { groups: ['a', 'b', 'c'] });
  const emit = await tape.watch(watchFrom(1));
  for (let polls = 0; polls < 30; polls++) {
    await tape.exchange('GET /apis/a/v1/absent', 'no', { code: 404 });
    await tape.exchange('GET /readyz', 'ok');
    await tape.exchange('GET /apis', { groups: polls % 2 ? ['a', 'b', 'c'] : ['c', 'b', 'a'] });
    await tape.exchange(`GET ${MAPS}?limit=1`, list(1));
  }
  t.equal(tape.recorder.exchanges.length, 6, 'and they are not kept over and over');
  await emit('ADDED', object('a', 2));
  await tape.exchange(`PUT ${MAPS}/a`, {}, { body: { stale: true }, code: 409 });
  for (const answer of ['one', 'two']) await tape.exchange(`PUT ${MAPS}/a`, answer, { body: {} });

  const { send, watch, report } = replaying(t, tape);
  const seen = await watch(watchFrom(1));
  for (const line of ['GET /apis', 'GET /apis/a/v1/absent', 'GET /apis/a/v1/absent']) await send(line);
  t.strictSame(await seen(), ['ADDED a']);
  t.equal((await send('GET /other/readyz')).code, 200);
  t.equal((await send(`GET ${MAPS}?limit=1`)).body.metadata.resourceVersion, '2', 'a probe is as new as the events');
  await send(`PUT ${MAPS}/a`, { body: {} });
  t.strictSame(report(), { unmatched: [], missing: [] });
});

t.test('a repeat that does not come again does not stand in for a later change back', async (t) => {
  const tape = recording();
  for (const [index, colour] of ['red', 'red', 'green', 'red'].entries())
    await tape.exchange(`PATCH ${MAPS}/a`, `answer ${index}`, { body: { colour } });

  const { send, report } = replaying(t, tape);
  for (const colour of ['red', 'green']) await send(`PATCH ${MAPS}/a`, { body: { colour } });
  t.equal((await send(`PATCH ${MAPS}/a`, { body: { colour: 'red' } })).body, 'answer 3');
  t.strictSame(report(), { unmatched: [], missing: [] });
});

t.test('a watch or an exact list may start at any version, wherever the recording reconnected', async (t) => {
  const tape = recording();
  await tape.exchange(`GET ${MAPS}?limit=500`, list(1, object('a', 1)));
  const [first, twin] = [await tape.watch(watchFrom(1)), await tape.watch(watchFrom(1))];
  for (const emit of [first, twin]) await emit('ADDED', object('b', 2));
  await first('DELETED', object('a', 3));
  const resumed = await tape.watch(watchFrom(3));
  await resumed('ADDED', object('c', 4));
  await resumed('ERROR', { code: 410 });

  const { send, watch } = replaying(t, tape);
  await send(`GET ${MAPS}?limit=500`);
  t.strictSame(await (await watch(watchFrom(1)))(), ['ADDED b', 'DELETED a', 'ADDED c', 'ERROR 410', 'end']);
  t.strictSame(await (await watch(watchFrom(2)))(), ['DELETED a', 'ADDED c'], 'an error comes only once');
  const { body } = await send(`GET ${MAPS}?limit=500&resourceVersion=3&resourceVersionMatch=Exact`);
  t.strictSame(body, list(3, object('b', 2)));
});

t.test('times and the version that a write was based on may differ', async (t) => {
  const status = (resourceVersion: string, since: string) => ({
    body: { metadata: { resourceVersion }, status: { conditions: [{ since }] } },
  });
  const tape = recording();
  await tape.exchange(`PUT ${MAPS}/a`, 'done', status('1', '2026-01-01T00:00:00Z'));
  const answer = await replaying(t, tape).send(`PUT ${MAPS}/a`, status('2', '2031-05-06T07:08:09.123+02:00'));
  t.equal(answer.body, 'done');
});

t.test('Leases and Events are taken as they come', async (t) => {
  const leases = '/apis/coordination.k8s.io/v1/namespaces/default/leases';
  const lease = (holderIdentity: string) => ({ metadata: { name: 'leader' }, spec: { holderIdentity } });
  const tape = recording();
  await tape.exchange(`GET ${leases}/leader`, lease('then'));
  await tape.exchange(`PUT ${leases}/leader`, lease('then'), { body: lease('then') });

  const { send, report } = replaying(t, tape);
  t.equal((await send(`GET ${leases}/leader`)).code, 404);
  t.equal((await send(`POST ${leases}`, { body: lease('now') })).code, 201);
  t.hasStrict((await send(`GET ${leases}/leader`)).body, { kind: 'Lease', ...lease('now') });
  const event = await send('POST /api/v1/namespaces/default/events', { body: { metadata: { generateName: 'a.' } } });
  t.hasStrict(event, { code: 201, body: { kind: 'Event', metadata: { name: 'a.1' } } });
  t.strictSame(report(), { unmatched: [], missing: [] });
});

t.test('a write that was recorded with an empty map of annotations matches one without', async (t) => {
  const tape = recording();
  await tape.exchange(`PATCH ${MAPS}/a`, 'patched', { body: { metadata: { annotations: {} }, data: {} } });
  const { send } = replaying(t, tape);
  t.equal((await send(`PATCH ${MAPS}/a`, { body: { metadata: {}, data: {} } })).body, 'patched');
  t.equal((await send(`PATCH ${MAPS}/a`, { body: { metadata: {} } })).code, 400, 'other empty maps still count');
});

t.test('a write that was recorded with the annotation that chose its workspace matches one without', async (t) => {
  const tape = recording();
  const annotations = { 'kcp.io/cluster': 'root:alpha', note: 'kept' };
  await tape.exchange(`PATCH ${MAPS}/a`, 'patched', { body: { metadata: { annotations } } });
  const { send } = replaying(t, tape);
  t.equal((await send(`PATCH ${MAPS}/a`, { body: { metadata: {} } })).code, 400, 'other annotations still count');
  t.equal((await send(`PATCH ${MAPS}/a`, { body: { metadata: { annotations: { note: 'kept' } } } })).body, 'patched');
});
