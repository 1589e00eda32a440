import t from 'tap';
import { Lifetime } from '../../../lib/async/clock.ts';
import { JsonNode } from '../../../lib/codec/json.ts';
import type { Change } from '../../../lib/kube/item.ts';
import type { Position } from '../../../workspaces/sources/source.ts';
import { Trails } from '../../../workspaces/sources/trails.ts';
import { VirtualClock } from './model/virtual-clock.ts';

const events = (...versions: number[]): Change[] =>
  versions.map((version) => ({
    type: 'ADDED',
    item: { workspace: '', object: JsonNode.of({ metadata: { resourceVersion: String(version) } }) },
  }));

function setUp() {
  const clock = new VirtualClock();
  const trails = new Trails(clock);
  function watch(positions: Record<string, Position>, subject = 'client') {
    const open = new Lifetime();
    const trail = trails.open(subject, open.signal);
    trail.start({ positions: new Map(Object.entries(positions)), furthest: new Map() });
    const send = (key: string, ...versions: number[]) =>
      trail.add(key, { changes: events(...versions), position: [String(versions.at(-1))], isHistory: true }, true);
    return { trail, send, end: () => open.end() };
  }
  const resume = (version: number) => {
    const standing = trails.resume('client', String(version));
    return standing && Object.fromEntries(standing.positions);
  };
  return { clock, trails, watch, resume };
}

await t.test('an event gives the positions just before the next event of each source', async (t) => {
  const { watch, resume } = setUp();
  const { send } = watch({ a: ['10'], b: ['100'] });
  send('a', 11, 15);
  send('b', 120);
  t.same(resume(11), { a: ['14'], b: ['119'] });
  t.same(resume(15), { a: ['15'], b: ['119'] });
  t.same(resume(120), { a: ['15'], b: ['120'] });
  t.equal(resume(12), undefined);
});

await t.test('a version that two sources have sent says nothing', async (t) => {
  const { watch, resume } = setUp();
  const { send } = watch({ a: ['10'], b: ['10'] });
  send('a', 11);
  send('b', 11);
  t.equal(resume(11), undefined);
});

await t.test('of a join, only the last event counts, and none of another source meanwhile', async (t) => {
  const { watch, resume } = setUp();
  const { trail, send } = watch({ a: ['10'] });
  send('a', 11);
  trail.add('b', { changes: events(101), position: 'unsettled' }, false);
  trail.add('a', { changes: events(12), position: ['12'], isHistory: true }, false);
  trail.add('b', { changes: events(103, 102), position: ['110'] }, true);
  t.same([11, 101, 12, 103, 102].map(resume), [
    { a: ['11'] },
    undefined,
    undefined,
    undefined,
    { a: ['12'], b: ['110'] },
  ]);
});

await t.test('two watches that sent one event resume from the earlier, unless something lay between', async (t) => {
  const { trails, watch } = setUp();
  for (const b of ['100', '105']) watch({ a: ['10'], b: [b] }).send('a', 11);
  const standing = trails.resume('client', '11')!;
  t.same(Object.fromEntries(standing.positions), { a: ['11'], b: ['100'] });
  const sendFromThere = (version: number) => {
    const trail = trails.open('other', new Lifetime().signal);
    trail.start(standing, '11');
    trail.add('b', { changes: events(version), position: [String(version)], isHistory: true }, true);
  };
  t.doesNotThrow(() => sendFromThere(106));
  t.throws(() => sendFromThere(105), { code: 410 });
});

await t.test('a trail serves only its own client, and for five minutes after its watch', async (t) => {
  const { clock, watch, resume } = setUp();
  watch({ a: ['10'] }, 'another client').send('a', 20);
  const { send, end } = watch({ a: ['10'] });
  send('a', 11, 12);
  end();
  await clock.advance(299_000);
  t.same([resume(20), resume(11)], [undefined, { a: ['11'] }]);
  await clock.advance(1000);
  t.equal(resume(11), undefined);
});
