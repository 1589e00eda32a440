import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { JsonNode } from '../../../lib/codec/json.ts';
import { applyPatch, patchBetween, PatchError } from '../../../lib/codec/json-patch.ts';

const parse = (text: string) => JsonNode.parse(Buffer.from(text));
const document = parse('{"a":{"b":[1,2]},"x/y~":9007199254740993}');
const apply = (patch: unknown) => String(applyPatch(document, JsonNode.of(patch), 100).bytes());
function isRefused(patch: unknown): boolean {
  try {
    return !apply(patch);
  } catch (error) {
    return error instanceof PatchError;
  }
}
const big = '"x/y~":9007199254740993';

await t.test('each operation edits a copy, and leaves all other bytes alone', async (t) => {
  const cases: [object, string][] = [
    [{ op: 'add', path: '/a/b/-', value: 3 }, `{"a":{"b":[1,2,3]},${big}}`],
    [{ op: 'add', path: '/a/b/0', value: null }, `{"a":{"b":[null,1,2]},${big}}`],
    [{ op: 'remove', path: '/a/b/-1' }, `{"a":{"b":[1]},${big}}`],
    [{ op: 'replace', path: '/a/new', value: 'n' }, `{"a":{"b":[1,2],"new":"n"},${big}}`],
    [{ op: 'replace', path: '', value: [] }, '[]'],
    [{ op: 'move', from: '/x~1y~0', path: '/a/b/1' }, '{"a":{"b":[1,9007199254740993,2]}}'],
    [{ op: 'copy', from: '/a', path: '/a/c' }, `{"a":{"b":[1,2],"c":{"b":[1,2]}},${big}}`],
    [{ op: 'test', path: '/a', value: { b: [1, 2] } }, `{"a":{"b":[1,2]},${big}}`],
    [{ op: 'test', path: '/none', value: null }, `{"a":{"b":[1,2]},${big}}`],
  ];
  for (const [operation, expected] of cases) t.equal(apply([operation]), expected);
});

await t.test('a patch that does not fit the document is an error', async (t) => {
  const doubling = Array.from({ length: 9 }, (_, index) => ({ op: 'copy', from: '/a', path: `/a/${index}` }));
  for (const patch of [
    {},
    [{ op: 'merge', path: '/a' }],
    [{ op: 'add', path: 'a', value: 1 }],
    [{ op: 'add', path: '/none/b', value: 1 }],
    [{ op: 'add', path: '/a/b/3', value: 1 }],
    [{ op: 'add', path: '/a/b/0/c', value: 1 }],
    [{ op: 'remove', path: '/none' }],
    [{ op: 'move', from: '/a', path: '/a/c' }],
    [{ op: 'test', path: '/x~1y~0', value: 9007199254740992 }],
    doubling,
  ])
    t.ok(isRefused(patch));
});

await t.test('the patch between two documents turns one into the other', async (t) => {
  const key = fc.constantFrom('a', 'b', '0', '-', '', '~1', 'x/y');
  const { value } = fc.letrec<{ value: unknown }>((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom(1, 'a', null, true),
      fc.array(tie('value'), { maxLength: 2 }),
      fc.dictionary(key, tie('value'), { noNullPrototype: true }),
    ),
  }));
  const holds = (a: unknown, b: unknown) =>
    isDeepStrictEqual(applyPatch(JsonNode.of(a), patchBetween(JsonNode.of(a), JsonNode.of(b)), 0).value(), b);
  t.equal(fc.check(fc.property(value, value, holds), { seed: 15, numRuns: 1000 }).counterexample, null);
  t.same(patchBetween(parse('{"a": "\\u003c", "b": 1.0}'), parse('{"b":1,"a":"<"}')).value(), []);
});
