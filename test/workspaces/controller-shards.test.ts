import t from 'tap';
import { controllerShardOf } from '../../workspaces/controller-shards.ts';

const workspaces = Array.from({ length: 4000 }, (_, index) => ({ id: `w${index}` }));

t.test('going from N shares to N+1 moves about 1/(N+1) of the workspaces, all to the new share', async (t) => {
  for (const count of [1, 2, 3, 7]) {
    const moved = workspaces.filter(
      (each) => controllerShardOf(each, { count }) !== controllerShardOf(each, { count: count + 1 }),
    );
    t.ok(Math.abs(moved.length / workspaces.length - 1 / (count + 1)) < 0.03, `${moved.length} moved from ${count}`);
    t.ok(moved.every((each) => controllerShardOf(each, { count: count + 1 }) === count));
  }
});

t.test('shares never change between releases, or old and new replicas would both own a workspace', async (t) => {
  t.same(
    ['home', 'alpha', 'beta', 'gamma', 'delta'].map((id) => controllerShardOf({ id }, { count: 3 })),
    [2, 1, 2, 0, 2],
  );
});

t.test('a pin by id or by path wins over the hash, unless there is no such share', async (t) => {
  const workspace = { id: 'constructor', path: 'root:canary' };
  const hashed = controllerShardOf(workspace, { count: 3, pins: {} });
  const other = (hashed + 1) % 3;
  t.equal(controllerShardOf(workspace, { count: 3, pins: { constructor: other } }), other);
  t.equal(controllerShardOf(workspace, { count: 3, pins: { 'root:canary': other } }), other);
  t.equal(controllerShardOf(workspace, { count: 3, pins: { 'root:canary': 3 } }), hashed);
});
