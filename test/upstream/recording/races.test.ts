// A controller reads from a cache that lags, so no two runs send quite the same writes.
import t from 'tap';
import { list, MAPS, recording, replaying } from './rig.ts';

const WATCH = `${MAPS}?watch=true&resourceVersion=1`;
const passed = { unmatched: [], missing: [] };

/** A ConfigMap as a client sends it, based on `version` if one is given. */
const sent = (name: string, colour: string, version?: number) => ({
  body: { metadata: { name, resourceVersion: version?.toString() }, data: { colour } },
});
const stored = (name: string, colour: string, version: number, uid = name) => ({
  kind: 'ConfigMap',
  metadata: { name, namespace: 'default', uid, resourceVersion: String(version) },
  data: { colour },
});
const paint = (colour: string) => ({ body: { data: { colour } } });

/** A recording with a watch, in which each write is followed by its event. */
async function watched() {
  const tape = recording();
  await tape.exchange(`GET ${MAPS}`, list(1));
  const emit = await tape.watch(WATCH);
  return {
    ...tape,
    emit,
    async write(line: string, request: { body: unknown }, result: object) {
      await tape.exchange(line, result, request);
      await emit(line.startsWith('POST') ? 'ADDED' : 'MODIFIED', result);
    },
  };
}

async function start(...args: Parameters<typeof replaying>) {
  const replay = replaying(...args);
  await replay.send(`GET ${MAPS}`);
  const reason = async (...request: Parameters<typeof replay.send>) => {
    const { code, body } = await replay.send(...request);
    return `${code} ${body.reason}`;
  };
  return { ...replay, reason, seen: await replay.watch(WATCH) };
}

t.test('a write from a stale cache is refused as a server would refuse it, and is no difference', async (t) => {
  const tape = await watched();
  await tape.write(`POST ${MAPS}`, sent('a', 'red'), stored('a', 'red', 2));
  await tape.write(`PUT ${MAPS}/a`, sent('a', 'green', 2), stored('a', 'green', 3));
  await tape.exchange(`DELETE ${MAPS}/a`, { kind: 'Status', details: { uid: 'a' } });

  const { send, reason, report } = await start(t, tape);
  await send(`POST ${MAPS}`, sent('a', 'red'));
  t.equal(await reason(`POST ${MAPS}`, sent('a', 'red')), '409 AlreadyExists');
  t.equal(await reason(`POST ${MAPS}`, sent('a', 'green')), '409 AlreadyExists');
  await send(`PUT ${MAPS}/a`, sent('a', 'green', 2));
  t.equal(await reason(`PUT ${MAPS}/a`, sent('a', 'green', 2)), '409 Conflict');
  t.equal(await reason(`PUT ${MAPS}/a`, sent('a', 'blue', 2)), '409 Conflict');
  t.strictSame((await send(`GET ${MAPS}/a`)).body, stored('a', 'green', 3), 'it may then get the object');
  await send(`DELETE ${MAPS}/a`);
  t.equal(await reason(`DELETE ${MAPS}/a`), '404 NotFound');
  t.equal(await reason(`PUT ${MAPS}/a`, sent('a', 'blue', 3)), '404 NotFound');
  t.strictSame(report(), passed);
});

t.test('a write that a server would have carried out is a difference', async (t) => {
  const tape = await watched();
  await tape.write(`POST ${MAPS}`, sent('a', 'red'), stored('a', 'red', 2));
  await tape.exchange(`DELETE ${MAPS}/a`, { kind: 'Status', details: { uid: 'a' } });

  const { send, reason, report } = await start(t, tape);
  t.equal(await reason(`POST ${MAPS}`, sent('a', 'blue')), '400 BadRequest', 'with other content');
  await send(`POST ${MAPS}`, sent('a', 'red'));
  t.equal(await reason(`POST ${MAPS}`, sent('b', 'red')), '400 BadRequest', 'of another object');
  t.equal(await reason(`PUT ${MAPS}/a`, sent('a', 'blue', 2)), '400 BadRequest', 'on the current version');
  t.equal(await reason(`PATCH ${MAPS}/a`, paint('blue')), '400 BadRequest', 'on no version');
  await send(`DELETE ${MAPS}/a`);
  t.equal(await reason(`POST ${MAPS}`, sent('a', 'red')), '400 BadRequest', 'after the deletion');
  t.equal(report().unmatched.length, 5);
});

t.test('a write that changes nothing may come in the recording, in the replay, or in both', async (t) => {
  const tape = await watched();
  await tape.write(`PATCH ${MAPS}/a`, paint('red'), stored('a', 'red', 2));
  await tape.exchange(`PATCH ${MAPS}/a`, stored('a', 'red', 2), { body: {} });

  const { send, reason, report } = await start(t, tape);
  await send(`PATCH ${MAPS}/a`, paint('red'));
  const test = (value: string) => ({ body: [{ op: 'test', path: '/data/colour', value }] });
  for (const [line, request] of [
    [`PATCH ${MAPS}/a`, { body: { data: { colour: 'red', absent: null } } }],
    [`PATCH ${MAPS}/a`, test('red')],
    [`PUT ${MAPS}/a`, { body: stored('a', 'red', 2) }],
  ] as const)
    t.strictSame(await send(line, request), { code: 200, body: stored('a', 'red', 2) });
  t.equal(await reason(`PATCH ${MAPS}/a`, test('blue')), '422 Invalid');
  t.strictSame(report(), passed);
});

t.test('a recorded conflict is met only by a write that is out of date again', async (t) => {
  const tape = await watched();
  await tape.write(`POST ${MAPS}`, sent('a', 'red'), stored('a', 'red', 2));
  await tape.exchange(`PUT ${MAPS}/a`, {}, { ...sent('a', 'green', 2), code: 409 });
  await tape.emit('MODIFIED', stored('a', 'red', 3));
  await tape.write(`PUT ${MAPS}/a`, sent('a', 'green', 3), stored('a', 'green', 4));

  for (const [version, code] of [
    [2, 409],
    [3, 200],
  ]) {
    const { send } = await start(t, tape);
    await send(`POST ${MAPS}`, sent('a', 'red'));
    t.equal((await send(`PUT ${MAPS}/a`, sent('a', 'green', version))).code, code);
  }
});

t.test('a write that never succeeded may be tried any number of times', async (t) => {
  const tape = await watched();
  await tape.exchange(`POST ${MAPS}`, { reason: 'Forbidden' }, { ...sent('a', 'red'), code: 403 });
  const { reason, report } = await start(t, tape);
  for (let tries = 0; tries < 3; tries++) t.equal(await reason(`POST ${MAPS}`, sent('a', 'red')), '403 Forbidden');
  t.strictSame(report(), passed);
});

t.test("a write's event does not wait for the writes to other objects", async (t) => {
  const tape = await watched();
  await tape.exchange(`POST ${MAPS}`, stored('a', 'red', 2), sent('a', 'red'));
  await tape.exchange(`POST ${MAPS}`, stored('b', 'red', 3), sent('b', 'red'));
  await tape.emit('ADDED', stored('a', 'red', 2));
  await tape.emit('ADDED', stored('b', 'red', 3));

  const { send, seen } = await start(t, tape);
  await send(`POST ${MAPS}`, sent('a', 'red'));
  t.strictSame(await seen(), ['ADDED a']);
});

t.test("an equal write that answers someone else's change is owed, and no early repeat pays for it", async (t) => {
  const tape = await watched();
  await tape.write(`POST ${MAPS}`, sent('a', 'red'), stored('a', 'red', 2));
  await tape.write(`PATCH ${MAPS}/b`, paint('red'), stored('b', 'red', 3));
  await tape.write(`POST ${MAPS}`, sent('c', 'red'), stored('c', 'red', 4));
  await tape.emit('DELETED', stored('a', 'red', 5));
  await tape.emit('MODIFIED', stored('b', 'blue', 6));
  await tape.write(`POST ${MAPS}`, sent('a', 'red'), stored('a', 'red', 7, 'second a'));
  await tape.write(`PATCH ${MAPS}/b`, paint('red'), stored('b', 'red', 8));

  const { send, report } = await start(t, tape);
  const both = async () => [await send(`POST ${MAPS}`, sent('a', 'red')), await send(`PATCH ${MAPS}/b`, paint('red'))];
  await both();
  t.hasStrict(await both(), [{ code: 409 }, { body: stored('b', 'red', 3) }]);
  await send(`POST ${MAPS}`, sent('c', 'red'));
  t.strictSame(report().missing, [
    `POST https://one.test${MAPS} (a)\n  data.colour: from nothing to "red"`,
    `PATCH https://one.test${MAPS}/b\n  data.colour: from "blue" to "red"`,
  ]);
  await both();
  t.strictSame(report(), passed);
});

t.test('a reconcile that the recording ran twice is owed once, unless a change came between', async (t) => {
  for (const changed of [false, true]) {
    const tape = await watched();
    for (const [index, colour] of ['wet', 'dry', 'wet', 'dry'].entries()) {
      if (changed && index === 2) await tape.emit('ADDED', stored('other', 'red', 13));
      await tape.write(`PATCH ${MAPS}/a`, paint(colour), stored('a', colour, 10 + 2 * index));
    }
    const { send, report } = await start(t, tape);
    for (const colour of ['wet', 'dry']) await send(`PATCH ${MAPS}/a`, paint(colour));
    t.equal(report().missing.length, changed ? 2 : 0);
  }
});

t.test('a write that only ever came out of date is reported with its difference', async (t) => {
  const tape = await watched();
  await tape.emit('ADDED', stored('a', 'red', 3));
  await tape.write(`PUT ${MAPS}/a`, sent('a', 'green', 3), stored('a', 'green', 4));

  const { send, report } = await start(t, tape);
  await send(`PUT ${MAPS}/a`, sent('a', 'blue', 2));
  t.strictSame(report().missing[0]?.split('\n'), [
    `PUT https://one.test${MAPS}/a`,
    '  data.colour: from "red" to "green"',
    `  This came instead, and was refused as out of date: PUT https://one.test${MAPS}/a`,
    '  body.data.colour: recorded "green", sent "blue"',
  ]);
});

t.test(
  "the gateway's own checks are answered from what the capture shows, and a client's new reads are not",
  async (t) => {
    const tape = await watched();
    await tape.emit('ADDED', stored('owner', 'red', 2));
    await tape.emit('ADDED', stored('other', 'red', 3));
    await tape.write(`PATCH ${MAPS}/owner`, paint('green'), stored('owner', 'green', 4));

    const { send } = await start(t, tape);
    const headers = { accept: 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1' };
    const { metadata } = stored('owner', 'red', 2);
    const partial = { apiVersion: 'meta.k8s.io/v1', kind: 'PartialObjectMetadata', metadata };
    t.strictSame((await send(`GET ${MAPS}/owner`, { headers })).body, partial);
    t.strictSame((await send(`GET ${MAPS}?fieldSelector=metadata.name%3Downer`, { headers })).body.items, [partial]);
    t.equal((await send(`GET ${MAPS}/absent`, { headers })).code, 404);
    t.strictSame((await send(`GET ${MAPS}/owner`)).body, stored('owner', 'red', 2));
    t.strictSame((await send(`PATCH ${MAPS}/owner?dryRun=All`, paint('green'))).body, stored('owner', 'green', 4));

    t.equal((await send('GET /api/v1/namespaces/default/secrets/unknown', { headers })).code, 400);
    t.equal((await send(`GET ${MAPS}/owner`, { headers: { ...headers, 'user-agent': 'painter' } })).code, 400);
  },
);

t.test('writes that set one field keep their order, and the last one must stay last', async (t) => {
  const tape = await watched();
  await tape.write(`PATCH ${MAPS}/a`, { body: { data: { size: 'big' } } }, stored('a', 'none', 2));
  await tape.write(`PATCH ${MAPS}/a`, paint('red'), stored('a', 'red', 3));
  await tape.write(`PATCH ${MAPS}/a`, paint('green'), stored('a', 'green', 4));
  async function reportOf(...colours: string[]) {
    const { send, report } = await start(t, tape);
    for (const colour of colours) await send(`PATCH ${MAPS}/a`, paint(colour));
    await send(`PATCH ${MAPS}/a`, { body: { data: { size: 'big' } } });
    return report();
  }

  t.strictSame(await reportOf('red', 'green'), passed, 'another field may come at any time');
  t.strictSame(await reportOf('red', 'green', 'red', 'green'), passed);
  t.strictSame((await reportOf('green', 'red')).unmatched, [
    `PATCH https://one.test${MAPS}/a came too early. The capture first has a write that sets the same fields:\n` +
      '  body.data.colour: recorded "red", sent "green"',
  ]);
  t.strictSame((await reportOf('red', 'green', 'red')).missing, [
    `PATCH https://one.test${MAPS}/a (again, after the repeat of an earlier write had undone it)\n` +
      '  data.colour: from "red" to "green"',
  ]);
});

t.test('a Secret that is rotated after each change is owed each time, though its values are redacted', async (t) => {
  const line = 'PATCH /api/v1/namespaces/default/secrets/key';
  const tape = await watched();
  for (const version of [2, 4]) {
    await tape.emit('MODIFIED', stored('a', `colour ${version}`, version));
    await tape.exchange(line, stored('key', `secret ${version}`, version + 1), paint(`secret ${version}`));
  }
  const { send, report } = await start(t, tape);
  await send(line, paint('first'));
  t.equal(report().missing.length, 1);
  await send(line, paint('second'));
  t.strictSame(report(), passed);
});

t.test("a conflict with someone else's change does not hide an update of a new field", async (t) => {
  const tape = await watched();
  await tape.emit('ADDED', stored('a', 'red', 2));
  await tape.emit('MODIFIED', stored('a', 'blue', 3));
  await tape.write(`PUT ${MAPS}/a`, { body: stored('a', 'green', 3) }, stored('a', 'green', 4));

  const { reason } = await start(t, tape);
  t.equal(await reason(`PUT ${MAPS}/a`, { body: stored('a', 'yellow', 2) }), '409 Conflict');
  t.equal(await reason(`PUT ${MAPS}/a`, { body: { ...stored('a', 'red', 2), immutable: true } }), '400 BadRequest');
});
