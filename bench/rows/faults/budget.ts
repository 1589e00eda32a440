/** Bursts and answers that would fill the gateway's memory, or its connections. */
import { readList } from '../../scripted/lists.ts';
import { peakMegabytes } from '../../usage.ts';
import { type Scene, startStage, under } from './scene.ts';

const path = '/api/v1/configmaps';

interface Lists {
  lists: number;
  members: number;
  objects: number;
  paddingBytes?: number;
  megabytes: number;
}

const listing = (title: string, { lists, megabytes, ...fleet }: Lists): Scene => ({
  title,
  async run(bench) {
    const script = bench.trial ? { ...fleet, members: Math.min(fleet.members, 3), objects: 20 } : fleet;
    const { gateway, connect } = await startStage(bench, script);
    const clients = await Promise.all(Array.from({ length: lists }, () => connect('/flat')));
    const peak = await peakMegabytes(gateway.process, () =>
      Promise.all(clients.map((client) => readList(client, path, script.members * script.objects))),
    );
    return [under('Peak memory', title, peak, megabytes, 'MB')];
  },
});

export const budgetScenes: readonly Scene[] = [
  listing('20 lists at once, 20 members × 500 × 2 KB', { lists: 20, members: 20, objects: 500, megabytes: 400 }),
];
