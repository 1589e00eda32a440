import fc from 'fast-check';
import t from 'tap';
import { createCursors, withPlainVersions } from '../../../workspaces/sources/cursor.ts';
import { type Position, sourceKey } from '../../../workspaces/sources/source.ts';

const secret = 'secret';
const cursors = createCursors(secret, 'widgets');

const number = fc.stringMatching(/^\d{1,39}$/);
const position = fc
  .tuple(number, fc.array(number, { maxLength: 2 }))
  .map(([first, rest]): Position => [first, ...rest]);
const positions = fc.array(fc.tuple(fc.string().map(sourceKey), position)).map((entries) => new Map(entries));
const mark = fc.record(
  {
    positions,
    index: fc.nat(1000),
    continue: fc.option(fc.string({ unit: 'grapheme', minLength: 1 }), { nil: undefined }),
  },
  { noNullPrototype: true },
);

function holds<T>(sentence: string, input: fc.Arbitrary<T>, test: (value: T) => boolean): void {
  t.doesNotThrow(() => fc.assert(fc.property(input, test), { seed: 4, numRuns: 500 }), sentence);
}
const plain = (value: unknown) => JSON.stringify(value, (_, part) => (part instanceof Map ? [...part] : part));

holds('a cursor is all digits, has no leading zero and is longer than any version', positions, (given) =>
  /^[1-9]\d{39,}$/.test(cursors.write(given)),
);
holds(
  'another replica reads a cursor back',
  positions,
  (given) => plain(createCursors(secret, 'widgets').read(cursors.write(given))) === plain(given),
);
holds('and a continue token', mark, (given) => plain(cursors.readPage(cursors.writePage(given))) === plain(given));
holds('a continue token needs no escaping in a URL', mark, (given) => /^[\w.-]+$/.test(cursors.writePage(given)));
holds(
  'any other text is refused',
  fc.oneof(fc.string({ unit: 'binary' }), fc.stringMatching(/^1\d{39,80}(\.\d\.\w*)?$/)),
  (text) => !cursors.read(text) && !cursors.readPage(text),
);
holds(
  'so is either one after any edit',
  fc.tuple(mark, fc.nat(), fc.nat(20), fc.stringMatching(/^[\d.é]{0,3}$/)),
  ([given, workspace, removed, inserted]) =>
    [cursors.write(given.positions), cursors.writePage(given)].every((text) => {
      const at = workspace % text.length;
      const edited = text.slice(0, at) + inserted + text.slice(at + removed);
      return edited === text || (!cursors.read(edited) && !cursors.readPage(edited));
    }),
);
holds(
  'neither passes for the other',
  mark,
  (given) => !cursors.read(cursors.writePage(given)) && !cursors.readPage(cursors.write(given.positions)),
);
holds('both are bound to their subject and their key', mark, (given) =>
  [createCursors(secret, 'gadgets'), createCursors('other', 'widgets')].every(
    (other) => !other.read(cursors.write(given.positions)) && !other.readPage(cursors.writePage(given)),
  ),
);

const sizeOf250 = (each: Position) =>
  cursors.write(new Map(Array.from({ length: 250 }, (_, index) => [sourceKey(String(index)), each]))).length;
t.ok(sizeOf250([String(2n ** 63n - 1n)]) <= 8192, "250 sources at etcd's largest version fit 8 KiB");
t.ok(sizeOf250(['99999999', '123456789']) <= 8192, 'as do 250 under narrowed grants, at versions of 8 digits');

const key = sourceKey('only');
const single = withPlainVersions(cursors, key);
holds('a single source keeps its own versions, unless a position says more', position, (given) => {
  const text = single.write(new Map([[key, given]]));
  return (text === given[0]) === (given.length === 1) && plain(single.read(text)) === plain([[key, given]]);
});

await t.test('a cursor and a continue token that release a8bccb4 wrote are still read', async (t) => {
  const released = createCursors('secret', 'widgets');
  const positions = new Map([['12345678901', ['42', '7']]]);
  t.strictSame(released.read('1202597286171072918062128912945862360261123456789015242017'), positions);
  t.strictSame(released.readPage('1325818361178195897638887265735029594171123456789015242017.0.bmV4dA'), {
    positions,
    index: 0,
    continue: 'next',
  });
});

await t.test("a continue token does not show the source's own, which names an object", async (t) => {
  const token = cursors.writePage({ positions: new Map(), index: 0, continue: 'beta/default/private' });
  t.notMatch(Buffer.from(token.split('.')[2]!, 'base64url').toString('latin1'), 'private');
});
