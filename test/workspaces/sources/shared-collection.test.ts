import { PassThrough } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import t from 'tap';
import { Lifetime, systemClock } from '../../../lib/async/clock.ts';
import { JsonNode } from '../../../lib/codec/json.ts';
import { logLimits } from '../../../workspaces/sources/cache/history.ts';
import { SharedCollection } from '../../../workspaces/sources/cache/shared-collection.ts';
import { topicOf } from '../../../workspaces/sources/cache/waiters.ts';

await t.test("others' events wake a reader before the log forgets its position, though no time passes", async (t) => {
  const running = new Lifetime();
  t.teardown(() => running.end());
  const batches = new PassThrough({ objectMode: true });
  const source = { list: async () => ({ items: [], position: ['1'] }), watch: () => batches };
  const upstream = { clock: { ...systemClock, now: () => 0 } };
  const collection = new SharedCollection({ source, upstream, onResize() {} }, running.signal);
  await collection.untilLoaded(running.signal);

  let isAwake = false;
  collection.waiters.add({ topic: topicOf('quiet'), wake: () => (isAwake = true) });
  const text = 'x'.repeat(2 ** 16);
  let events = 0;
  while (!isAwake && events * text.length < logLimits.bytes) {
    const resourceVersion = String(++events + 1);
    const json = JSON.stringify({ metadata: { namespace: 'busy', name: 'noise', resourceVersion }, text });
    const item = { workspace: 'alpha', object: JsonNode.parse(Buffer.from(json)) };
    batches.write({ changes: [{ type: 'MODIFIED', item }], position: [resourceVersion] });
    while (collection.history!.version < BigInt(resourceVersion)) await nextTurn();
  }
  t.ok(isAwake && events > 10, `it slept through ${events} events`);
  t.equal(collection.history!.stepAfter(1n), 0);
});
