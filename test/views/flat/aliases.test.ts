import t from 'tap';
import { JsonNode } from '../../../lib/codec/json.ts';
import { withoutFlatNames } from '../../../views/flat/admission-text.ts';
import { aliasOf, indexAliases } from '../../../views/flat/aliases.ts';
import { prefixesSeenFrom } from '../../../views/flat/names-in-text.ts';
import { read, scopeWith, send } from './fixtures.ts';

const [east, west] = ['production-cluster-east', 'production-cluster-west'];
const ids = [east, west, 'alpha'];
const [aliases, isMember] = [indexAliases(ids), (id: string) => ids.includes(id)];
const scope = scopeWith({}, { isMember, isKnown: isMember, aliases: () => aliases });

const long = 'n'.repeat(53);
const [short, full] = [`${aliasOf(east)}--${long}`, `${east}--${long}`];
const shown = (member: string, namespace: string) =>
  read('pods', member, { metadata: { namespace } }, scope).metadata.namespace;

await t.test('an alias never changes between releases', async (t) => {
  t.strictSame(ids.map(aliasOf), ['w8a0g0r2', 'w3nmhpzx', 'wznh9w7v']);
});

await t.test('a namespace gets the alias only where that makes its name fit', async (t) => {
  t.equal(shown(east, 'n'.repeat(38)), `${east}--${'n'.repeat(38)}`);
  t.equal(shown(east, 'n'.repeat(39)), `${aliasOf(east)}--${'n'.repeat(39)}`);
  t.equal(shown(east, long).length, 63);
  t.equal(shown(east, `${long}n`), `${full}n`);
  t.equal(shown('alpha', 'n'.repeat(60)), `alpha--${'n'.repeat(60)}`);
  t.strictSame(
    read('nodes', east, { metadata: { name: long } }, scope),
    { metadata: { name: full } },
    'a Node does not',
  );
});

await t.test("an alias that is a member's id stands for that member alone", async (t) => {
  const clashing = indexAliases([east, aliasOf(east)]);
  t.strictSame([clashing.of(east), clashing.memberWith(aliasOf(east))], [undefined, undefined]);
});

await t.test('every reference to the namespace has the same name, and both names can be written', async (t) => {
  const owner = { apiVersion: 'v1', kind: 'Namespace', name: '@' };
  const objects = {
    namespaces: { metadata: { name: '@', labels: { 'kubernetes.io/metadata.name': '@' } } },
    events: { metadata: { namespace: '@' }, involvedObject: owner, related: { kind: 'Pod', namespace: '@' } },
    rolebindings: {
      metadata: { namespace: '@', ownerReferences: [owner] },
      subjects: [{ namespace: '@' }, { name: 'system:serviceaccount:@:bot' }],
    },
    widgets: { metadata: { namespace: '@' }, spec: { targetNamespace: '@' } },
  };
  const paths = {
    namespaces: '/api/v1/namespaces/@',
    events: '/api/v1/namespaces/@/events/x',
    rolebindings: '/apis/rbac.authorization.k8s.io/v1/namespaces/@/rolebindings/x',
    widgets: '/apis/example.com/v1/namespaces/@/widgets/x',
  };
  for (const [name, object] of Object.entries(objects)) {
    const filled = (text: string) => JSON.parse(JSON.stringify(object).replaceAll('@', text));
    t.strictSame(read(name, east, filled(long), scope), filled(short), name);
    for (const flat of [short, full]) {
      const sent = send(`PUT ${paths[name].replace('@', flat)}`, filled(flat), { scope });
      t.strictSame([sent.to, sent.url, sent.json()], [east, paths[name].replace('@', long), filled(long)]);
    }
  }
});

await t.test('no tenant can name another by its alias', async (t) => {
  const stored = { spec: { secret: `${short}/key` } };
  const flat = read('widgets', west, stored, scope);
  t.strictSame(flat, { spec: { secret: `${west}--${short}/key` } });
  const line = `PUT /apis/example.com/v1/namespaces/${west}--default/widgets/x`;
  t.strictSame(send(line, flat, { scope }).json(), stored);
  t.throws(() => send(line, { spec: { namespace: short } }, { scope }), { code: 422 });
});

await t.test("a webhook's text loses the alias too", async (t) => {
  const restore = (workspace: string) => {
    const context = { workspace, originals: [], names: [], lookUp: prefixesSeenFrom(workspace, scope) };
    const { value, namesOther } = withoutFlatNames(JsonNode.of(`not in ${short}`), context);
    return [value.text(), namesOther];
  };
  t.strictSame(restore(east), [`not in ${long}`, false]);
  t.strictSame(restore(west), [`not in ${short}`, true]);
});
