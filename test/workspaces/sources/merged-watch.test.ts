import t, { type Test } from 'tap';
import { aborted, Lifetime } from '../../../lib/async/clock.ts';
import { constant } from '../../../lib/async/live.ts';
import { JsonNode } from '../../../lib/codec/json.ts';
import { unavailable } from '../../../lib/kube/errors.ts';
import { mergeWatches } from '../../../workspaces/sources/merged-watch.ts';
import type { Source } from '../../../workspaces/sources/source.ts';
import { VirtualClock } from './model/virtual-clock.ts';

const item = { workspace: 'alpha', object: JsonNode.of({}) };

function quietSource(key: string, list: Source['list']): Source {
  return {
    key,
    list,
    async *watch(position, signal) {
      yield { changes: [], position };
      await aborted(signal);
    },
  };
}

/** Starts a watch to which all the sources are new. */
function startWatch(t: Test, sources: Source[]) {
  const clock = new VirtualClock();
  const lifetime = new Lifetime();
  t.teardown(() => lifetime.end());
  const seen = { events: 0, bookmarksAt: [] as number[], failure: undefined as unknown };
  const sink = {
    ready: async () => {},
    send(changes: readonly unknown[], positions?: unknown) {
      seen.events += changes.length;
      if (positions) seen.bookmarksAt.push(clock.now());
    },
  };
  mergeWatches(constant(sources), new Map(), sink, { clock }, lifetime.signal).catch((error) => (seen.failure = error));
  return { clock, seen };
}

await t.test('an idle watch gets a bookmark every 30 s, for as long as it lasts', async (t) => {
  const { clock, seen } = startWatch(t, [quietSource('a', async () => ({ position: ['1'], size: 0, items: [] }))]);
  await clock.advance(3_600_000);
  t.same(
    seen.bookmarksAt,
    Array.from({ length: 120 }, (_, index) => (index + 1) * 30_000),
  );
  t.equal(seen.failure, undefined);
});

await t.test('sources are asked 16 at a time, and those that hang hold up the rest for a second', async (t) => {
  let asked = 0;
  const hang: Source['list'] = async (_page, signal) => {
    asked++;
    await aborted(signal);
    return { absent: true };
  };
  const { clock } = startWatch(
    t,
    Array.from({ length: 100 }, (_, index) => quietSource(String(index), hang)),
  );
  await clock.advance(999);
  t.equal(asked, 16);
  await clock.advance(1);
  t.equal(asked, 32);
});

await t.test('a source that goes down between the pages of its join', async (t) => {
  function downFor(ms: number) {
    const source = quietSource('a', async (page) => {
      if (page.continue && watch.clock.now() < ms) throw unavailable('alpha', 'it is cut off');
      return { position: ['1'], size: 1, items: [item], continue: page.continue ? undefined : 'more' };
    });
    const watch = startWatch(t, [source]);
    return watch;
  }

  const brief = downFor(10_000);
  await brief.clock.advance(25_000);
  t.hasStrict(brief.seen, { events: 2, failure: undefined }, 'goes on where it was');
  t.ok(brief.seen.bookmarksAt[0]! >= 10_000, 'and no bookmark comes before the join is whole');

  const lasting = downFor(Number.POSITIVE_INFINITY);
  await lasting.clock.advance(25_000);
  t.hasStrict(lasting.seen, { events: 1, failure: { code: 410 } }, 'ends the watch with 410 if it stays down');
});
