/** One member that is slow, or whose answers are made to keep the gateway busy. The two others are sound. */
import type { Bench } from '../../benchmark.ts';
import type { FaultName } from '../../scripted/faults.ts';
import { readList } from '../../scripted/lists.ts';
import { peakMegabytes } from '../../usage.ts';
import { secondsOf, slowestDuring, under } from '../../measure.ts';
import { configMaps, type Scene, type Stage, startStage } from './scene.ts';

const objects = 20;
const ofSoundMembers = 2 * objects;

const threeMembers = (bench: Bench, flags?: string[]): Promise<Stage> =>
  startStage(bench, { members: 3, objects }, flags);

const misbehave = ({ upstream }: Stage, fault: FaultName): Promise<void> =>
  upstream.order({ to: 'misbehave', member: 2, fault });

/** Two lists with `--skip-unavailable`, which must both leave the member out. */
const leftOut = (title: string, fault: FaultName, firstSeconds: number): Scene => ({
  title,
  async run(bench) {
    const stage = await threeMembers(bench, bench.trial ? ['--list-timeout-seconds', '1'] : []);
    const client = await stage.gateway.connect('/flat', { skipUnavailable: true });
    await readList(client, configMaps, 3 * objects);
    await misbehave(stage, fault);
    const list = (): Promise<number> => secondsOf(() => readList(client, configMaps, ofSoundMembers));
    return [
      under('The first list', title, await list(), firstSeconds, 's'),
      under('The next list', title, await list(), 0.1, 's'),
    ];
  },
});

const manyKinds: Scene = {
  title: "One member's discovery has 400,000 kinds",
  async run(bench, title) {
    const stage = await threeMembers(bench);
    await misbehave(stage, 'manyKinds');
    const [client, prober] = [await stage.gateway.connect('/flat'), await stage.gateway.connect('/')];
    const slowest = await slowestDuring(prober, '/livez', async () => {
      const groups = String(await client.get('/apis'));
      if (groups.includes('group0.example.com')) throw new Error('The member is not left out.');
      await client.get(configMaps);
    });
    return [under('Slowest /livez', title, slowest * 1000, 100, 'ms')];
  },
};

const heavyAnswer = (title: string, fault: FaultName, count: number): Scene => ({
  title,
  async run(bench) {
    const stage = await threeMembers(bench);
    const [client, prober] = [await stage.gateway.connect('/flat'), await stage.gateway.connect('/')];
    await readList(client, configMaps, 3 * objects);
    await misbehave(stage, fault);
    let slowest = 0;
    const peak = await peakMegabytes(stage.gateway.process, async () => {
      slowest = await slowestDuring(prober, '/livez', () => readList(client, configMaps, ofSoundMembers + count));
    });
    return [under('Slowest /livez', title, slowest * 1000, 100, 'ms'), under('Peak memory', title, peak, 400, 'MB')];
  },
});

export const memberScenes: readonly Scene[] = [
  manyKinds,
  heavyAnswer('A member ignores limit, and sends 30,000 objects in 30 MB', 'ignoresLimit', 30_000),
  heavyAnswer('A member sends an object of 1,500,000 values', 'manyValues', 1),
  heavyAnswer('A member sends an object of 1,000,000 keys', 'manyKeys', 1),
  leftOut('A member drips a byte every 10 s', 'drip', 31),
  leftOut('A member sends empty pages for ever', 'emptyPages', 31),
  leftOut('A paused member', 'paused', 5),
];
