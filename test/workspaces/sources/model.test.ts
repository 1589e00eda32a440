/** MODEL_STEPS sets how long this runs, and MODEL_SEED the first seed. A failure names the seed that repeats it. */
import t from 'tap';
import { derive } from '../../../lib/async/live.ts';
import { mergeWatches } from '../../../workspaces/sources/merged-watch.ts';
import type { Source } from '../../../workspaces/sources/source.ts';
import { simulate, type Simulation, type Weights } from './model/simulation.ts';

const totalSteps = Number(process.env.MODEL_STEPS ?? 8000);
const firstSeed = Number(process.env.MODEL_SEED ?? 1);
t.setTimeout(600_000);

const routine: Weights = {
  write: 50,
  delete: 10,
  join: 4,
  joinAndCut: 4,
  cut: 3,
  muteAndWrite: 2,
  stall: 2,
  readSome: 6,
  readOn: 4,
};
const growth: Weights = { ...routine, breakConnectionAtBookmark: 4 };
const havoc: Weights = { ...growth, leave: 2, changeGrant: 5, compact: 2, breakConnection: 2, endConnection: 2 };

async function simulateMany(steps: number, simulation: Omit<Simulation, 'seed'>) {
  const ofClients = { lists: 0, watches: 0, events: 0, expiries: 0, resumesFromEvents: 0 };
  const ofCaches = { evictions: 0, relists: 0, lastKnownLists: 0 };
  const totals = { ...ofClients, ...ofCaches, runs: Math.ceil(steps / simulation.length) };
  for (let seed = firstSeed; seed < firstSeed + totals.runs; seed++) {
    const counts = await simulate({ ...simulation, seed }).catch((cause: Error) => {
      throw new Error(`With MODEL_SEED=${seed}, ${cause.message}`, { cause });
    });
    for (const [name, count] of counts.flatMap(Object.entries)) totals[name as keyof typeof totals] += count;
  }
  return totals;
}

await t.test('whatever happens, no event is lost, repeated or out of order, and the cache converges', async (t) => {
  const totals = await simulateMany(totalSteps, { length: 1000, weights: havoc });
  t.comment(JSON.stringify(totals));
  t.ok(totals.events > totalSteps / 10, 'events flowed');
  t.ok(totals.watches - totals.expiries > totalSteps / 100, 'watches were resumed on other replicas');
  t.ok(totals.expiries > 0, 'some could not be');
});

await t.test('joins cause no 410, even among cuts, slow reading and reconnections', async (t) => {
  const totals = await simulateMany(totalSteps / 2, { length: 125, weights: growth });
  t.comment(JSON.stringify(totals));
  t.equal(totals.expiries, 0);
  t.equal(totals.lists, totals.runs, 'each client listed once');
});

await t.test(
  'so it is for clients that share watches, through evictions, restarts and grants that shrink',
  async (t) => {
    const weights = { ...havoc, writeLarge: 1, restart: 2, endConnection: 6 };
    const totals = await simulateMany(totalSteps, { length: 1000, weights, cacheSizes: [2 ** 28, 1_500_000, 400_000] });
    t.comment(JSON.stringify(totals));
    t.ok(totals.events > totalSteps / 10, 'events flowed');
    for (const name of ['evictions', 'relists', 'lastKnownLists', 'resumesFromEvents'] as const)
      t.ok(totals[name] > 0, `there were ${name}`);
  },
);

await t.test('with shared watches, restarts cause no 410', async (t) => {
  const weights = { write: 50, delete: 10, join: 4, cut: 3, muteAndWrite: 2, restart: 4 };
  const totals = await simulateMany(totalSteps / 4, { length: 250, weights, cacheSizes: [2 ** 28] });
  t.comment(JSON.stringify(totals));
  t.ok(totals.relists > 0);
  t.equal(totals.expiries, 0);
});

await t.test('the model notices a merger that', async (t) => {
  const broken: Record<string, typeof mergeWatches> = {
    'bookmarks a batch before it has sent it': (sources, from, sink, ...rest) => {
      const send: typeof sink.send = (changes, positions) => {
        sink.send([], positions);
        sink.send(changes);
      };
      return mergeWatches(sources, from, { ...sink, send }, ...rest);
    },
    'resumes a source one version late': (sources, ...rest) => {
      const late = (source: Source): Source => ({
        key: source.key,
        list: (page, signal) => source.list(page, signal),
        watch: ([version, ...stamp], signal) => source.watch([String(Number(version) + 1), ...stamp], signal),
      });
      return mergeWatches(
        derive(sources, (all) => all.map(late)),
        ...rest,
      );
    },
  };
  for (const [fault, merge] of Object.entries(broken))
    await t.rejects(simulateMany(4000, { length: 1000, weights: havoc, merge }), /cache differs|event is lost/, fault);
});
