import t from 'tap';
import { type Body, openBody } from '../../../lib/kube/body.ts';
import { flatNamesStoredBy } from '../../../views/flat/stored-names.ts';
import { kindNamed, plain, requestOf, type Sending, writeLine } from './fixtures.ts';
import { toProtobuf } from './protobuf-schema.ts';

function found(name: string, object: unknown, type: Sending['type'] = 'json'): string[] {
  const [resource = '', subresource] = name.split('/');
  const body = openBody(requestOf(writeLine(resource), object, { type })) as Body;
  return flatNamesStoredBy(body, { kind: kindNamed(resource), subresource }, 'alpha', plain).map(({ name }) => name);
}

const texts: [text: string, names: string[]][] = [
  ['db.alpha--shop.svc', ['alpha--shop']],
  ['first\nalpha--shop', ['alpha--shop']],
  ['tls-alpha--shop and hidden--x', ['alpha--shop', 'hidden--x']],
  [`alpha--shop ${'.'.repeat(85)}`, ['alpha--shop']],
  ['noalpha--shop ghost--x home--a--b alpha-- --alpha', []],
];

for (const [text, names] of texts) {
  await t.test(JSON.stringify(text), async (t) => {
    t.strictSame(found('configmaps', { data: { text } }), names);
    t.strictSame(found('configmaps', toProtobuf('ConfigMap', { data: { text } }), 'protobuf'), names);
    t.strictSame(found('configmaps', [{ op: 'add', path: '/data/text', value: text }], 'jsonPatch'), names);
    t.strictSame(found('secrets', { data: { text: btoa(text) } }), names);
  });
}

await t.test('a key counts, unless it is being removed', async (t) => {
  t.strictSame(found('configmaps', { data: { 'alpha--a': '', 'alpha--b': null } }, 'mergePatch'), ['alpha--a']);
  const operations = ['remove', 'test'].map((op) => ({ op, path: '/data/alpha--a', value: 'alpha--b' }));
  t.strictSame(found('configmaps', operations, 'jsonPatch'), []);
});

await t.test("a client's copy of its last manifest does not count", async (t) => {
  const object = { metadata: { annotations: { 'kubectl.kubernetes.io/last-applied-configuration': 'alpha--shop' } } };
  t.strictSame(found('configmaps', object), []);
  t.strictSame(found('configmaps', toProtobuf('ConfigMap', object), 'protobuf'), []);
});

await t.test("a status may speak of the member's own names, and of no other's", async (t) => {
  t.strictSame(found('widgets/status', { status: { message: 'alpha--a waits for beta--b' } }), ['beta--b']);
});
