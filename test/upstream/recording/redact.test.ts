import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import t from 'tap';
import { MAPS, recording, replaying, type Sent } from './rig.ts';

const SECRETS = '/services/apiexport/home/api/clusters/a/api/v1/namespaces/default/secrets';
const REVIEWS = '/apis/authentication.k8s.io/v1/tokenreviews';
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

const base64 = (text: string) => Buffer.from(text).toString('base64');
const copyOf = (value: string) => `${JSON.stringify({ kind: 'Secret', stringData: { key: value } })}\n`;
const secret = (value: string) => ({
  metadata: { name: 's', annotations: { [LAST_APPLIED]: copyOf(value) } },
  data: { key: base64(value) },
});

function message(...fields: [number, string | number | Uint8Array][]): Uint8Array {
  const writer = new BinaryWriter();
  for (const [number, value] of fields) {
    if (typeof value === 'number') writer.tag(number, WireType.Varint).int64(value);
    else writer.tag(number, WireType.LengthDelimited).bytes(Buffer.from(value));
  }
  return writer.finish();
}
const entry = (key: string, value: string) => message([1, key], [2, value]);
const protobuf = (object: Uint8Array): Sent => ({
  body: Buffer.concat([Buffer.from('k8s\0'), message([2, object])]),
  headers: { 'content-type': 'application/vnd.kubernetes.protobuf' },
});

type Case = (value: string) => [line: string, answer: unknown, sent?: Sent & { code?: number; replyHeaders?: {} }];

const cases: Record<string, Case> = {
  'a Secret': (value) => [`PUT ${SECRETS}/s`, secret(value), { body: { ...secret(value), stringData: { a: value } } }],
  "a workspace's dump": (value) => [
    'POST /services/migratingworkspaces/clusters/a/apis/migration.kcp.io/v1alpha1/logicalclusterdumps',
    { status: { entries: [{ key: 'core/secrets/a/default/s', value: base64(value) }] } },
    { body: {} },
  ],
  'a list': (value) => ['GET /api/v1/secrets', { items: [secret(value)] }],
  'a Table': (value) => [`GET ${SECRETS}`, { rows: [{ cells: ['s'], object: secret(value) }] }],
  'a JSON patch': (value) => [
    `PATCH ${SECRETS}/s`,
    {},
    {
      body: [
        { op: 'test', path: '/data/key', value: base64(value) },
        { op: 'add', path: '/stringData', value: { key: value } },
        { op: 'add', path: '/metadata/annotations/copy', value: copyOf(value) },
        { op: 'replace', path: '', value: secret(value) },
      ],
    },
  ],
  'a protobuf Secret': (value) => [
    `POST ${SECRETS}`,
    {},
    protobuf(
      message(
        [1, message([1, 's'], [12, entry(LAST_APPLIED, copyOf(value))])],
        [2, entry('a', value)],
        [4, entry('b', value)],
      ),
    ),
  ],
  'a Secret inside another kind': (value) => [
    `GET ${MAPS}/a`,
    { spec: { copy: copyOf(value), all: [{ kind: 'Secret', ...secret(value) }] } },
  ],
  'an error': (value) => [
    `DELETE ${SECRETS}/s`,
    { kind: 'Status', reason: 'Invalid', message: value, details: { causes: [{ message: value }] } },
    { code: 422 },
  ],
  'an error in plain text': (value) => [`GET ${SECRETS}/s`, `cannot decode ${value}`, { code: 500 }],
  'a warning': (value) => [`GET ${SECRETS}/s`, {}, { replyHeaders: { warning: value, 'set-cookie': value } }],
  'a TokenReview': (token) => [
    `POST ${REVIEWS}`,
    { spec: { token }, status: { error: token } },
    { body: { spec: { token } } },
  ],
  'a protobuf TokenReview': (token) => [`POST ${REVIEWS}`, {}, protobuf(message([2, message([1, token])]))],
  'a TokenRequest': (token) => [
    'POST /api/v1/namespaces/a/serviceaccounts/b/token',
    { status: { token } },
    { body: {} },
  ],
  "the request's own token": (token) => [
    `GET ${MAPS}/a`,
    `no ${token}`,
    { token, code: 401, headers: { authorization: token } },
  ],
  'a JWT in any kind': (value) => [`PUT ${MAPS}/a`, {}, { body: { data: { a: `eyJhbGciOiJub25lIn0.${value}.x` } } }],
  'a private key in any kind': (value) => [
    `GET ${MAPS}/a`,
    { a: `-----BEGIN EC PRIVATE KEY-----\n${value}\n-----END EC PRIVATE KEY-----` },
  ],
};

const value = 'correct-horse-battery';
const holdsValue = (text: string) => text.includes(value) || text.includes(base64(value));

for (const [title, make] of Object.entries(cases)) {
  t.test(`nothing secret is kept of ${title}, and the request matches with any value`, async (t) => {
    const tape = recording();
    const [, answer] = make(value);
    const passed = await tape.exchange(...make(value));
    t.equal(passed, typeof answer === 'string' ? answer : JSON.stringify(answer), 'the gateway gets the real answer');
    t.equal(tape.recorder.exchanges.length, 1);
    t.notOk(holdsValue(JSON.stringify(tape.recorder.exchanges)));

    const { send, report } = replaying(t, tape);
    const [line, , sent] = make('quite-another-value');
    await send(line, sent);
    t.strictSame(report(), { unmatched: [], missing: [] });
  });
}

t.test("a watch keeps a Secret's keys, and neither its values nor an error's words", async (t) => {
  const tape = recording();
  const emit = await tape.watch(`${SECRETS}?watch=true`);
  await emit('ADDED', secret(value));
  await emit('ERROR', { code: 500, message: value });
  const lines = tape.recorder.exchanges[0]!.events!.map(({ line }) => line!);
  t.notOk(holdsValue(lines.join()));
  t.hasStrict(
    lines.map((line) => JSON.parse(line).object),
    [{ data: { key: base64('redacted') } }, { code: 500 }],
  );
});

t.test('a log is not kept', async (t) => {
  const tape = recording();
  t.equal(await tape.exchange('GET /api/v1/namespaces/a/pods/b/log', value), value);
  t.strictSame(tape.recorder.exchanges, []);
});

t.test('what is not secret keeps its bytes', async (t) => {
  const tape = recording();
  const text = '{"data":{"ref":"Secret"},"count":9007199254740993}';
  await tape.exchange(`GET ${MAPS}/secrets`, text);
  t.equal(tape.recorder.exchanges[0]?.response.body, text);
});

t.test('protobuf bodies match but for their times, and a protobuf Lease keeps its holder', async (t) => {
  const pod = (phase: string, seconds: number) =>
    protobuf(message([3, message([1, phase], [7, message([1, seconds], [2, 0])])]));
  const line = 'PUT /api/v1/namespaces/a/pods/b/status';
  const tape = recording();
  await tape.exchange(line, {}, pod('Running', 1.7e9));

  const { send } = replaying(t, tape);
  t.equal((await send(line, pod('Running', 1.9e9))).code, 200);
  const url = 'https://one.test/api/v1/namespaces/a/pods/b/status';
  t.equal(
    (await send(line, pod('Failed', 1.7e9))).body.message,
    `Replay: PUT ${url} is not in the capture. The nearest is PUT ${url}\n  body.3[0].1[0]: recorded "Running", sent "Failed"`,
  );
  const lease = protobuf(message([1, message([1, 'leader'])], [2, message([1, 'me'], [2, 15])]));
  t.hasStrict((await send('POST /apis/coordination.k8s.io/v1/namespaces/a/leases', lease)).body, {
    metadata: { name: 'leader' },
    spec: { holderIdentity: 'me', leaseDurationSeconds: 15 },
  });
});
