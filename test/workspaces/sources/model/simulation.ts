import assert from 'node:assert/strict';
import { mock } from 'node:test';
import { Lifetime } from '../../../../lib/async/clock.ts';
import { LiveValue } from '../../../../lib/async/live.ts';
import { createLog } from '../../../../server/log.ts';
import type { Limit } from '../../../../workspaces/grants/grant.ts';
import { WatchCache } from '../../../../workspaces/sources/cache/watch-cache.ts';
import { mergeWatches } from '../../../../workspaces/sources/merged-watch.ts';
import { Trails } from '../../../../workspaces/sources/trails.ts';
import { Dice } from './dice.ts';
import { type Habits, Reflector } from './reflector.ts';
import { Shard } from './shard.ts';
import { VirtualClock } from './virtual-clock.ts';

const workspacesByShard = [['a'], ['b'], ['c'], ['d1', 'd2', 'd3'], ['e1', 'e2']];
const names = ['one', 'two', 'three', 'four', 'five'];
const colours = ['red', 'blue'];
const grants: Limit[][] = [[{}], [{}], [{ selector: { matchLabels: { colour: 'red' } } }], [{ names: ['one', 'two'] }]];
const largeData = { text: 'x'.repeat(260 * 1024) };
const stepsBetweenRests = 250;
const clients: Habits[] = [
  { takesBookmarks: true },
  { name: 'java', takesBookmarks: true },
  { name: 'python', takesBookmarks: false },
  { name: 'python', takesBookmarks: false },
];

interface Scene {
  dice: Dice;
  clock: VirtualClock;
  /** These are picked anew for each step. */
  reflector: Reflector;
  shard: Shard;
  workspace: string;
}

function breakNetwork({ shard, clock, dice }: Scene, state: 'cut' | 'muted'): void {
  shard.setNetwork(state);
  clock.after(dice.pick([10, 300, 1500]), () => shard.setNetwork('open'));
}

function write({ shard, workspace, dice }: Scene): void {
  shard.store.put({ workspace, name: dice.pick(names), labels: { colour: dice.pick(colours) } });
}

function join({ shard, workspace, dice }: Scene): void {
  if (!shard.filter.value.limits.get(workspace)) shard.grant(workspace, shard.hasGrants ? dice.pick(grants) : [{}]);
}

const steps = {
  write,
  /** A difference that holds this is sent in parts. */
  writeLarge: ({ shard, workspace, dice }) =>
    shard.store.put({ workspace, name: dice.pick(names), labels: { colour: 'red' }, data: largeData }),
  delete: ({ shard, workspace, dice }) => shard.store.delete({ workspace, name: dice.pick(names) }),
  join,
  joinAndCut(scene) {
    const { shard, workspace, clock, dice } = scene;
    if (shard.hasMembers) return;
    for (const name of names) shard.store.put({ workspace, name, labels: { colour: 'red' } });
    join(scene);
    clock.after(dice.below(100), () => breakNetwork(scene, 'cut'));
  },
  leave: ({ shard, workspace }) => shard.grant(workspace, []),
  changeGrant: ({ shard, workspace, dice }) => shard.hasGrants && shard.grant(workspace, dice.pick(grants)),
  cut: (scene) => breakNetwork(scene, 'cut'),
  muteAndWrite(scene) {
    breakNetwork(scene, 'muted');
    write(scene);
  },
  compact: ({ shard, dice }) => shard.store.compact(shard.store.version - dice.below(10)),
  restart: ({ shard }) => shard.restart(),
  stall: ({ reflector }) => reflector.stall(),
  readSome: ({ reflector, dice }) => reflector.read(1 + dice.below(6)),
  readOn: ({ reflector }) => reflector.read(),
  breakConnection: ({ reflector }) => reflector.breakConnection(),
  breakConnectionAtBookmark: ({ reflector }) => reflector.canResume && reflector.breakConnection(),
  endConnection: ({ reflector }) => reflector.endConnection(),
} satisfies Record<string, (scene: Scene) => unknown>;

/** How often each step is taken. */
export type Weights = Partial<Record<keyof typeof steps, number>>;

export interface Simulation {
  seed: number;
  length: number;
  weights: Weights;
  merge?: typeof mergeWatches;
  /** With it, four clients share two replicas, each with a watch cache of one of these sizes. */
  cacheSizes?: readonly number[];
}

/** Takes random steps, and rejects at the first broken guarantee. Gives what the clients and the watch caches went through. */
export async function simulate({ seed, length, weights, merge = mergeWatches, cacheSizes }: Simulation) {
  const dice = new Dice(seed);
  const clock = new VirtualClock();
  const shards = workspacesByShard.map((workspaces) => new Shard(workspaces, clock, dice));
  const members = new LiveValue<readonly Shard[]>([]);
  for (const { filter } of shards) filter.subscribe(() => members.set(shards.filter((shard) => shard.hasMembers)));
  const running = new Lifetime();
  const memories = (cacheSizes ? [cacheSizes, cacheSizes] : []).map((sizes) => {
    const settings = {
      watchCacheBytes: dice.pick(sizes),
      watchCacheSeconds: dice.pick([1, 30]),
      watchCacheExcludes: [],
    };
    const store = new WatchCache(settings, { clock, log: createLog('silent'), signal: running.signal });
    return { store, trails: new Trails(clock) };
  });
  const reflectors = clients
    .slice(0, cacheSizes ? undefined : 1)
    .map((habits) => new Reflector({ shards, members, clock, merge, memories }, dice, habits));
  const deck = Object.entries(weights).flatMap(([name, count]) => Array<keyof Weights>(count).fill(name as never));

  const jitter = mock.method(Math, 'random', () => dice.fraction());
  for (const reflector of reflectors) reflector.run(running.signal).catch((error: unknown) => running.end(error));
  try {
    for (let step = 1; step <= length; step++) {
      const [shard, reflector] = [dice.pick(shards), dice.pick(reflectors)];
      steps[dice.pick(deck)]({ dice, clock, reflector, shard, workspace: dice.pick(shard.workspaces) });
      await clock.advance(dice.pick([0, 0, 10, 50, 300]));
      const rests = step % stepsBetweenRests === 0 || step === length;
      if (rests) for (const each of reflectors) each.read();
      if (rests) await clock.advance(45_000);
      running.signal.throwIfAborted();
      if (rests) for (const { cache } of reflectors) cache.checkCaughtUp();
    }
  } finally {
    running.end();
    jitter.mock.restore();
  }
  await clock.advance(0);
  assert.equal(clock.pendingTimers, 0, 'a timer outlives its watch');
  for (const { store } of memories)
    assert.equal(store.stats.bytes, 0, 'a watch cache counts memory that it has let go');
  return [
    ...reflectors.map(({ counts }) => counts),
    ...memories.map(({ store: { stats } }) => ({
      evictions: stats.evictions,
      relists: stats.relists,
      lastKnownLists: stats.lastKnownLists,
    })),
  ];
}
