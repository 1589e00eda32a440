/** Bursts and answers that would fill the gateway's memory. */
import { readList } from '../../scripted/lists.ts';
import { peakMegabytes } from '../../usage.ts';
import { under } from '../../measure.ts';
import { configMaps, type Scene, startStage } from './scene.ts';

interface Lists {
  lists: number;
  members: number;
  objects: number;
  paddingBytes?: number;
  megabytes: number;
}

const oneList = { lists: 1, objects: 500, megabytes: 300 };

const listing = (title: string, { lists, megabytes, ...fleet }: Lists): Scene => ({
  title,
  async run(bench) {
    const script = bench.trial ? { ...fleet, members: Math.min(fleet.members, 3), objects: 20 } : fleet;
    const { gateway } = await startStage(bench, script);
    const clients = await Promise.all(Array.from({ length: lists }, () => gateway.connect('/flat')));
    const peak = await peakMegabytes(gateway.process, () =>
      Promise.all(clients.map((client) => readList(client, configMaps, script.members * script.objects))),
    );
    return [under('Peak memory', title, peak, megabytes, 'MB')];
  },
});

const pagedListing: Scene = {
  title: '500 × 600 KB in one member, with limit=500',
  async run(bench, title) {
    const objects = bench.trial ? 20 : 500;
    const { gateway } = await startStage(bench, { members: 1, objects, paddingBytes: 600_000 });
    const client = await gateway.connect('/flat');
    const peak = await peakMegabytes(gateway.process, () => readList(client, `${configMaps}?limit=500`, objects));
    return [under('Peak memory', title, peak, 300, 'MB')];
  },
};

const endlessAnswer: Scene = {
  title: "8 lists while one member's answer never ends",
  async run(bench, title) {
    const { upstream, gateway } = await startStage(bench, { members: 3, objects: 500 });
    await upstream.order({ to: 'misbehave', member: 2, fault: 'endless' });
    const clients = await Promise.all(
      Array.from({ length: 8 }, () => gateway.connect('/flat', { skipUnavailable: true })),
    );
    const peak = await peakMegabytes(gateway.process, () =>
      Promise.all(clients.map((client) => readList(client, configMaps, 1000))),
    );
    return [under('Peak memory', title, peak, 400, 'MB')];
  },
};

export const budgetScenes: readonly Scene[] = [
  listing('20 lists at once, 20 members × 500 × 2 KB', { lists: 20, members: 20, objects: 500, megabytes: 400 }),
  listing('One list, 20 members × 500 × 50 KB', { ...oneList, members: 20, paddingBytes: 48_000 }),
  listing('500 × 600 KB in one member', { ...oneList, members: 1, paddingBytes: 600_000 }),
  pagedListing,
  endlessAnswer,
];
