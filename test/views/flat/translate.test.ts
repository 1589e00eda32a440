import t from 'tap';
import { JsonNode } from '../../../lib/codec/json.ts';
import { translateOut } from '../../../views/flat/outbound.ts';
import { fromFlat, toFlat } from '../../../views/flat/translate.ts';
import { addClusterAnnotations } from '../../../workspaces/cluster-annotations.ts';
import { kindNamed, plain } from './fixtures.ts';

const shape = { kind: kindNamed('pods') };
const pod = (prefix: string) => ({
  metadata: { name: 'web', namespace: `${prefix}default` },
  spec: { nodeName: `${prefix}node-1` },
});

await t.test('one object is translated in either direction with no request', async (t) => {
  const [stored, flat] = [JsonNode.of(pod('')), JsonNode.of(pod('alpha--'))];
  t.strictSame(toFlat(stored, shape, 'alpha', plain).value(), pod('alpha--'));
  t.strictSame(fromFlat(flat, shape, 'alpha', plain).value(), pod(''));
  t.strictSame([stored.value(), flat.value()], [pod(''), pod('alpha--')], 'what was given is unchanged');
  t.throws(() => fromFlat(flat, shape, 'beta', plain), { code: 422 }, "another member's names are refused");
});

await t.test('any number of clients can be shown the same item', async (t) => {
  const object = JsonNode.of(pod(''));
  addClusterAnnotations(object, 'alpha');
  const item = { workspace: 'alpha', object, row: { columns: [{ name: 'Node', type: 'string' }], cells: ['node-1'] } };
  const asText = ({ object, row }) => [String(object.bytes()), ...row.cells];
  const before = asText(item);

  const expected = pod('alpha--');
  expected.metadata.annotations = { 'kcp.io/cluster': 'alpha', 'kcp.io/path': 'alpha' };
  for (const client of ['first', 'second'])
    t.strictSame(asText(translateOut(item, shape.kind, plain)), [JSON.stringify(expected), 'alpha--node-1'], client);
  t.strictSame(asText(item), before);
});
