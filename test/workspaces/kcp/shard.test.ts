import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { systemClock } from '../../../lib/async/clock.ts';
import type { KubeObject } from '../../../lib/kube/kcp-shapes.ts';
import { Server } from '../../../upstream/server.ts';
import { Store } from '../../../upstream/store.ts';
import { type ByWorkspace, byWorkspace, Shard } from '../../../workspaces/kcp/shard.ts';
import { membersAmong } from '../../../workspaces/kcp/shards.ts';
import { GrantFilter } from '../../../workspaces/sources/grant-filter.ts';
import { seeded } from '../../lib/kube/checks.ts';

const server = new Server({ origin: 'https://shard.invalid', basePath: '' }, { timeoutMs: 0 });
const wildcard = { name: 'shard', server, basePath: '/clusters/*', healthPath: '', clock: systemClock };
const newShard = () => new Shard(wildcard, { sharesDiscovery: true });

/** Two versions of an export. Under each, the bindings of some names count, and grant the objects of those names. */
const exports = ['ab', 'bc'].map((counted) => (bindings: readonly KubeObject[]) => {
  const names = bindings.map(({ metadata }) => metadata.name).filter((name) => counted.includes(name));
  return names.length > 0 ? [{ verbs: ['get'], groups: [''], resources: ['configmaps'], names }] : undefined;
});

const ids = ['w0', 'w1', 'w2', 'w3'];
/** Two workspaces share each path, as when one is deleted and made again. */
const pathOf = (id: string) => `root:${ids.indexOf(id) % 2}`;
const event = fc.record({ id: fc.constantFrom(...ids), name: fc.constantFrom('a', 'b', 'c'), exists: fc.boolean() });
const history = fc.array(fc.record({ events: fc.array(event, { maxLength: 4 }), version: fc.nat(1) }));

await t.test('members that are kept up to date equal those worked out from all bindings', async (t) => {
  const property = fc.property(history, (steps) => {
    const [shard, store] = [newShard(), new Store(undefined)];
    let objects: ByWorkspace<KubeObject> | undefined;
    return steps.every(({ events, version }) => {
      for (const { id, name, exists } of events) {
        const annotations = { 'kcp.io/cluster': id, 'kcp.io/path': pathOf(id) };
        store[exists ? 'put' : 'remove']({ metadata: { name, uid: `${id}/${name}`, annotations } });
      }
      objects = byWorkspace(store.takeRevisions(), objects);
      const members = membersAmong([{ shard, objects }], exports[version]!);

      const all = store.all().sort((a, b) => a.metadata.name.localeCompare(b.metadata.name));
      const grantOf = (id: string) => exports[version]!(all.filter(({ metadata }) => metadata.uid?.startsWith(id)));
      const expected = ids.filter(grantOf);
      return (
        isDeepStrictEqual(Array.from(members.values(), ({ id }) => id).sort(), expected) &&
        ids.every(
          (id) =>
            isDeepStrictEqual(members.get(id)?.grant, grantOf(id)) &&
            members.withPath?.(pathOf(id))?.path === expected.map(pathOf).find((path) => path === pathOf(id)),
        )
      );
    });
  });
  t.doesNotThrow(() => fc.assert(property, seeded));
});

await t.test('two sights have the same digest just when they show the same, however each came about', async (t) => {
  const limits = fc.constantFrom([], [{}], [{ names: ['a'] }]).map((each) => structuredClone(each));
  const changes = fc.array(fc.tuple(fc.constantFrom('Aa', 'BB', 'w0'), limits), { maxLength: 5 });
  const property = fc.property(changes, changes, (first, second) => {
    const [a, b] = [first, second].map((steps) =>
      steps.reduce((filter, step) => filter.with([step]), GrantFilter.nothing),
    );
    const [plainA, plainB] = [first, second].map(
      (steps) => new Map([...new Map(steps)].filter(([, each]) => each.length > 0)),
    );
    const isSame = isDeepStrictEqual(plainA, plainB);
    const isPart = [...plainA!].every(([id, each]) => isDeepStrictEqual(each, plainB!.get(id)));
    return a!.equals(b!) === isSame && (a!.digest === b!.digest) === isSame && a!.isPartOf(b!) === isPart;
  });
  t.doesNotThrow(() => fc.assert(property, seeded));
});
