import { isDeepStrictEqual } from 'node:util';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import fc from 'fast-check';
import t from 'tap';
import { stringify } from 'yaml';
import { ProtoMessage } from '../../../lib/codec/protobuf.ts';
import { yamlToJson } from '../../../lib/codec/yaml.ts';
import { editBody, mediaTypes, openBody, withCheckedBody } from '../../../lib/kube/body.ts';
import { getRequest } from '../../../lib/kube/resource.ts';
import { metadata, objectMeta, type Struct } from '../../../lib/kube/struct.ts';
import { attempt, fill, limits, linearSeconds, secondsFor, seeded } from './checks.ts';

const request = getRequest({ group: '', version: 'v1', resource: 'pods' });
const checked = (type: string, body: string | Buffer, given = limits) =>
  withCheckedBody({ ...request, headers: { 'content-type': type } }, Buffer.from(body), given);

const field = (number: number, ...parts: (string | Uint8Array)[]) =>
  new BinaryWriter()
    .tag(number, WireType.LengthDelimited)
    .bytes(Buffer.concat(parts.map((part) => Buffer.from(part))))
    .finish();
const magic = Buffer.from('k8s\0');
const envelope = (...fields: Uint8Array[]) => Buffer.concat([magic, field(2, ...fields)]);

await t.test('a body is let in as JSON or protobuf, or refused', async (t) => {
  const table: [string, string | Buffer, string | number | undefined][] = [
    ['', '{}', 'json'],
    ['Application/JSON; charset=utf-8', '{}', 'json'],
    [mediaTypes.apply, 'a: 1', 'json'],
    [mediaTypes.jsonPatch, '[]', 'json-patch'],
    [mediaTypes.protobuf, envelope(), 'protobuf'],
    ['text/plain', '', undefined],
    ['application/cbor', '{}', 415],
    [mediaTypes.json, '[]', 400],
    [mediaTypes.jsonPatch, '{}', 400],
    [mediaTypes.mergePatch, 'a: 1', 400],
    [mediaTypes.apply, '{"a":1,"a":2}', 400],
    [mediaTypes.apply, '{"a":{"b":1,"b":2}, c: 3}', 'json'],
    [mediaTypes.yaml, '# nothing', 400],
    [mediaTypes.protobuf, '{}', 400],
    [mediaTypes.protobuf, envelope(field(1, 'abc')).subarray(0, -1), 400],
  ];
  for (const [type, body, expected] of table)
    t.equal(
      attempt(() => openBody(checked(type, body))?.format),
      expected,
      type,
    );
  t.strictSame(checked(mediaTypes.yaml, 'a: 1'), {
    ...request,
    body: Buffer.from('{"a":1}'),
    headers: { 'content-type': mediaTypes.json },
  });
  t.throws(() => checked(mediaTypes.yaml, 'a: [b,c]', { ...limits, maxBodyBytes: 10 }), { code: 413 });
});

await t.test('the refusal of a JSON body names the cause', async (t) => {
  const invalid = (why: string) => `The request body is not valid: ${why}.`;
  const over = (what: string, limit: number, setting: string) =>
    `${what} is over the limit of ${limit}. The gateway's ${setting} setting raises it.`;
  const table = [
    ['{"a":nope}', 400, invalid('it is not JSON (unexpected "nope}" at byte 5)')],
    ['{"a":1', 400, invalid('it is not JSON (unexpected end at byte 6)')],
    ['{"a":1,"a":2}', 400, invalid('the key "a" is given twice')],
    ['{"a":[[]]}', 413, over("The body's nesting", 2, 'maxDepth')],
    [`{"a":[${'0,'.repeat(10_000)}0]}`, 413, over('The number of values in the body', 10_000, 'maxBodyBytes')],
  ] as const;
  for (const [body, code, message] of table)
    t.throws(() => checked(mediaTypes.json, body, { maxBodyBytes: 30_000, maxDepth: 2 }), { code, message });
});

await t.test('null is an empty body where an API server reads it so', async (t) => {
  t.strictSame(checked(mediaTypes.jsonPatch, 'null').body, Buffer.from('[]'));
  t.strictSame(checked(mediaTypes.strategicPatch, ' null\n').body, Buffer.from('{}'));
  t.strictSame(withCheckedBody({ ...request, method: 'DELETE' }, Buffer.from('null'), limits).body, Buffer.from('{}'));
  t.throws(() => checked(mediaTypes.mergePatch, 'null'), { code: 400 });
});

await t.test('YAML becomes the JSON that the API server would make of it', async (t) => {
  const table: [string, string | number][] = [
    ['9223372036854775807', '9223372036854775807'],
    ['[yes, off, ~, 0644, 0x1F, 1_000, 1.5, .5, 1e3]', '[true,false,null,420,31,1000,1.5,0.5,1000]'],
    ['[2024-01-02, 12:30, "1"]', '["2024-01-02","12:30","1"]'],
    ['[., e5, E-1, -., 1.2.3]', '[".","e5","E-1","-.","1.2.3"]'],
    ['!!binary aGk=', '"hi"'],
    ['{a: &x {b: 1}, c: {<<: *x, d: 2}}', '{"a":{"b":1},"c":{"b":1,"d":2}}'],
    ['{a: 1, a: 2, __proto__: 3}', '{"a":2,"__proto__":3}'],
    ['.inf', 400],
    ['[a', 400],
    ['*missing', 400],
    ['&a [*a]', 400],
    [`a: ${'1'.repeat(400)}`, `{"a":"${'1'.repeat(400)}"}`],
  ];
  for (const [yaml, json] of table)
    t.equal(
      attempt(() => yamlToJson(Buffer.from(yaml), limits.maxBodyBytes).toString()),
      json,
      yaml,
    );
});

await t.test('a value written as YAML comes back the same', async (t) => {
  const property = fc.property(fc.jsonValue({ maxDepth: 3 }), (value) => {
    const plain = JSON.parse(JSON.stringify(value));
    const yaml = stringify(plain, { version: '1.1', defaultStringType: 'QUOTE_DOUBLE' });
    return isDeepStrictEqual(JSON.parse(yamlToJson(Buffer.from(yaml), limits.maxBodyBytes).toString()), plain);
  });
  t.doesNotThrow(() => fc.assert(property, { ...seeded, numRuns: 300 }));
});

await t.test('protobuf reads as it does in Go', async (t) => {
  const twice = new ProtoMessage(Buffer.concat([field(1, field(1, 'a'), field(3, 'ns')), field(1, field(1, 'b'))]));
  t.equal(twice.child(metadata)?.text(objectMeta.name), 'b', 'the last string wins');
  t.equal(twice.child(metadata)?.text(objectMeta.namespace), 'ns', 'and messages merge');
  const unreadable = {
    'a group': [0x0b, 0x0c],
    'field 0': [0x02, 0],
    'a short number': [0x09, 1],
    'a tag past 32 bits': [0x8a, 0x80, 0x80, 0x80, 0x10, 0],
  };
  for (const [name, bytes] of Object.entries(unreadable))
    t.throws(() => new ProtoMessage(Buffer.from(bytes)), { code: 400 }, name);
});

await t.test('an envelope with two objects is refused, since the API server would read only the last', async (t) => {
  const labelled = field(1, field(11, field(1, 'granted'), field(2, 'yes')));
  t.throws(() => checked(mediaTypes.protobuf, Buffer.concat([envelope(labelled), field(2, field(1))])), { code: 400 });
});

await t.test('a protobuf edit leaves the other fields byte for byte', async (t) => {
  const number = new BinaryWriter().tag(7, WireType.Varint).int64('-1').finish();
  const object = (name: string) => envelope(field(1, field(1, name), number), field(9, Buffer.of(0xff)));
  const long = 'x'.repeat(200);
  const edited = editBody(checked(mediaTypes.protobuf, object('a')), (body) =>
    body.object?.child(metadata)?.setText(objectMeta.name, long),
  );
  t.same(edited.body, object(long));
});

await t.test('the same edits give the same object in JSON and in protobuf', async (t) => {
  const text = fc.string({ unit: 'grapheme', maxLength: 3 });
  const edit = fc.oneof(
    text.map((name) => (meta: Struct) => meta.setText(objectMeta.name, name)),
    fc.tuple(fc.constantFrom('a', 'b', '__proto__'), fc.option(text, { nil: undefined })).map(
      ([key, value]) =>
        (meta: Struct) =>
          meta.setEntry(objectMeta.labels, key, value),
    ),
  );
  const property = fc.property(fc.array(edit), (edits) => {
    const [json, protobuf] = [checked(mediaTypes.json, '{}'), checked(mediaTypes.protobuf, envelope())].map((start) => {
      const end = edits.reduce(
        (next, apply) => editBody(next, ({ object }) => object && apply(object.ensure(metadata))),
        start,
      );
      const meta = openBody(end)?.object?.child(metadata);
      return [meta?.text(objectMeta.name), meta?.entries(objectMeta.labels)];
    });
    return isDeepStrictEqual(json, protobuf);
  });
  t.doesNotThrow(() => fc.assert(property, seeded));
});

function labelAndName(type: string, body: string | Buffer): string | undefined {
  const edited = editBody(checked(type, body), ({ object }) => {
    object?.ensure(metadata).setEntry(objectMeta.labels, 'a', 'b');
    object?.ensure(metadata).setText(objectMeta.name, 'n');
  });
  return openBody(edited)?.object?.child(metadata)?.text(objectMeta.name);
}

await t.test('any bytes are refused, or can be edited and read again', async (t) => {
  const wire = fc
    .uint8Array({ max: 0x1a, maxLength: 8 })
    .map((bytes) => [mediaTypes.protobuf, envelope(bytes)] as const);
  const marks = fc.constantFrom(
    'metadata',
    'a',
    ': ',
    '- ',
    '\n',
    ' ',
    '{',
    '}',
    '[',
    ']',
    '&a ',
    '*a',
    '? ',
    '"',
    '|',
    '!!set ',
    '<<',
    '---',
  );
  const yaml = fc.array(marks, { minLength: 1 }).map((all) => [mediaTypes.apply, all.join('')] as const);
  const property = fc.property(fc.oneof(wire, yaml), ([type, body]) => {
    const name = attempt(() => labelAndName(type, body));
    return name === 'n' || name === 400;
  });
  t.doesNotThrow(() => fc.assert(property, { ...seeded, numRuns: 4000 }));
});

await t.test('the largest bodies are let in or refused quickly', async (t) => {
  const laughs = Array.from({ length: 30 }, (_, level) => `l${level + 1}: &l${level + 1} [*l${level},*l${level}]`);
  const lines = (count: number, line: (index: number) => string) =>
    Array.from({ length: count }, (_, index) => line(index)).join('\n');
  const table: [string, string, string | Buffer][] = [
    ['empty fields', mediaTypes.protobuf, envelope(Buffer.from(fill('\x12\x00')))],
    ['repeated metadata', mediaTypes.protobuf, envelope(Buffer.from(fill('\x0a\x00')))],
    ['empty labels', mediaTypes.protobuf, envelope(field(1, fill('\x5a\x00')))],
    ['a long text', mediaTypes.yaml, `a: |\n${fill('  some text\n')}`],
    ['a long number', mediaTypes.yaml, `a: ${fill('1')}`],
    ['nearly a number', mediaTypes.yaml, `a: ${fill('1')}x`],
    ['spaces', mediaTypes.yaml, `a: b${fill(' ')}c`],
    ['keys', mediaTypes.yaml, lines(250_000, (index) => `k${index}: a`)],
    ['elements', mediaTypes.yaml, `a: [${fill('a,')}]`],
    ['brackets', mediaTypes.yaml, fill('[')],
    ['errors', mediaTypes.yaml, fill(']')],
    ['errors, within the limit on tokens', mediaTypes.yaml, ']'.repeat(200_000)],
    ['brackets, within the limit on tokens', mediaTypes.yaml, '['.repeat(200_000)],
    ['a circular alias', mediaTypes.yaml, '&a [a, *a]'],
    ['nested aliases', mediaTypes.yaml, ['l0: &l0 a', ...laughs].join('\n')],
    ['many aliases', mediaTypes.yaml, lines(100_000, (index) => `- &a${index} a\n- *a${index}`)],
    ['wide aliases', mediaTypes.yaml, `a: &a ${'x'.repeat(3e6)}\nb: [${'*a,'.repeat(90)}]`],
  ];
  for (const [name, type, body] of table) {
    const seconds = secondsFor(() => labelAndName(type, body));
    t.ok(seconds < linearSeconds, `${name}: ${seconds} s`);
  }
});
