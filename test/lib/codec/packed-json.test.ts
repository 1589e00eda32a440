import fc from 'fast-check';
import t from 'tap';
import { JsonNode } from '../../../lib/codec/json.ts';
import { PackedJson } from '../../../lib/codec/packed-json.ts';

const keys = fc.constantFrom('a', 'b', 'ü', 'long key');
const values = fc.oneof(fc.string({ unit: 'grapheme' }), fc.jsonValue({ maxDepth: 2 }));
const objects = fc.dictionary(keys, fc.oneof(values, fc.dictionary(keys, values)));
const edits = fc.array(fc.record({ under: fc.option(keys), key: keys, value: fc.option(values, { nil: undefined }) }));

function edited(node: JsonNode, steps: { under: string | null; key: string; value: unknown }[]) {
  for (const { under, key, value } of steps) {
    const parent = under === null ? node : node.ensure(under);
    if (value === undefined) parent.remove(key);
    else parent.set(key, value);
  }
  return node;
}

t.test('edits give the same bytes packed as unpacked, on an object as it was read and on its copy', (t) => {
  const property = fc.property(objects, edits, edits, fc.boolean(), (object, first, second, readSoon) => {
    const event = JsonNode.parse(Buffer.from(JSON.stringify({ type: 'ADDED', object }, null, 1)));
    const read = edited(event.get('object')!, first);
    const stored = PackedJson.of(read, readSoon);
    const shown = edited(stored.copy(), second);
    const packed = stored.packEdits(shown, Number.POSITIVE_INFINITY)!;
    return (
      stored.bytes().equals(read.bytes()) &&
      packed.bytes().equals(shown.bytes()) &&
      JSON.stringify(packed.value()) === JSON.stringify(shown.value())
    );
  });
  t.doesNotThrow(() => fc.assert(property, { numRuns: 2000, seed: 1 }));
  t.end();
});

t.test('the limit counts the edits, and not what they leave alone', (t) => {
  for (const readSoon of [true, false]) {
    const read = JsonNode.of({ name: 'a', data: 'x'.repeat(10_000) });
    read.set('added', 'y'.repeat(10_000));
    const stored = PackedJson.of(read, readSoon);
    const withName = (name: string) =>
      stored.packEdits(edited(stored.copy(), [{ under: null, key: 'name', value: name }]), 512);
    t.equal(withName('n'.repeat(600)), undefined);
    t.equal(withName('alpha--a')?.get('name')?.text(), 'alpha--a');
    t.equal(stored.get('name')?.text(), 'a');
  }
  t.end();
});
