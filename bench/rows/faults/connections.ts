/** Bursts that would open a connection for each request, and watches that would ask for ever. */
import { setTimeout as delay } from 'node:timers/promises';
import { pathOf } from '../../../lib/kube/resource.ts';
import { rareKind } from '../../scripted/discovery.ts';
import { readList } from '../../scripted/lists.ts';
import { fleetId } from '../../scripted/script.ts';
import type { ScriptedUpstream } from '../../scripted/upstream.ts';
import { Watches } from '../../scripted/watches.ts';
import { peakMegabytes } from '../../usage.ts';
import { atMost, secondsOf, slowestDuring, under } from '../../measure.ts';
import { configMaps, requestsDuring, type Scene, startStage } from './scene.ts';

/** Home is left out, because its count includes the benchmark's own connections. */
const mostConnections = async (upstream: ScriptedUpstream): Promise<number> =>
  Math.max(...(await upstream.counts()).slice(1).map(({ connections }) => connections));

const manyWatches: Scene = {
  title: '200 watches opened on 100 members',
  async run(bench, title) {
    const [count, members] = bench.trial ? [4, 3] : [200, 100];
    const { upstream, gateway } = await startStage(bench, { members, objects: 1 });
    const [client, prober] = [await gateway.connect('/flat'), await gateway.connect('/')];
    const watches = new Watches();
    bench.defer(() => watches.close());
    let [seconds, events] = [0, 0];
    const open = (): Promise<unknown> => watches.openAt(client, configMaps, '', () => events++);
    const untilEvents = (each: number): Promise<void> =>
      watches.until('an event from each member', () => events === each * count * members);
    // A watch is open once a change in each member has reached it.
    const openAll = async (): Promise<void> => {
      await Promise.all(Array.from({ length: count }, open));
      await untilEvents(1);
      await upstream.order({ to: 'change', events: members });
      await untilEvents(2);
    };
    const slowest = await slowestDuring(prober, '/readyz', async () => (seconds = await secondsOf(openAll)));
    return [
      atMost('Connections to a member', title, await mostConnections(upstream), 4),
      under('Time until all are open', title, seconds, 10, 's'),
      under('Slowest /readyz', title, slowest, 0.5, 's'),
    ];
  },
};

const manyLists: Scene = {
  title: '200 lists at once on 100 members',
  async run(bench, title) {
    const [count, members] = bench.trial ? [4, 3] : [200, 100];
    const { upstream, gateway } = await startStage(bench, { members, objects: 1 });
    const client = await gateway.connect('/flat');
    const peak = await peakMegabytes(gateway.process, () =>
      Promise.all(Array.from({ length: count }, () => readList(client, configMaps, members))),
    );
    return [
      atMost('Connections to a member', title, await mostConnections(upstream), 4),
      under('Peak memory', title, peak, 400, 'MB'),
    ];
  },
};

const namedGets: Scene = {
  title: '20 named GETs on the wildcard, 100 members',
  async run(bench, title) {
    const [count, members] = bench.trial ? [2, 3] : [20, 100];
    const { upstream, gateway } = await startStage(bench, { members, objects: 1 });
    const client = await gateway.connect('/clusters/*');
    // As a client does. It also waits out the gateway's own requests at its start.
    await client.get('/api/v1');
    const get = (_: unknown, index: number): Promise<Buffer> =>
      client.get(`/api/v1/namespaces/team-0/configmaps/${fleetId(index + 1)}`);
    let seconds = 0;
    const requests = await requestsDuring(upstream, async () => {
      seconds = await secondsOf(() => Promise.all(Array.from({ length: count }, get)));
    });
    return [
      atMost('Requests to a member, for each', title, requests / count / members, 1.1),
      atMost('Connections to a member', title, await mostConnections(upstream), 4),
      under('Time', title, seconds, 2, 's'),
    ];
  },
};

const idleWatch: Scene = {
  title: 'An idle watch of a kind that 1 of 100 members has',
  async run(bench, title) {
    const [members, settleMs, seconds] = bench.trial ? [3, 0, 1] : [100, 5000, 60];
    const { upstream, gateway } = await startStage(bench, { members, objects: 1, hasRareKind: true });
    const watches = new Watches();
    bench.defer(() => watches.close());
    await watches.open(await gateway.connect('/flat'), pathOf(rareKind), () => {});
    await delay(settleMs);
    const requests = await requestsDuring(upstream, () => delay(seconds * 1000));
    watches.throwIfFailed();
    return [under('Upstream requests', title, requests / seconds, 1, '/s')];
  },
};

export const connectionScenes: readonly Scene[] = [manyWatches, manyLists, namedGets, idleWatch];
