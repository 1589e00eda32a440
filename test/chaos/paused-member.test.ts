import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { startGateway } from '../support/gateway.ts';
import { readyOf, transitionsIn } from '../support/health.ts';
import { CONFIG_MAPS } from '../support/scripted.ts';
import { startWorld } from '../support/world.ts';

const world = await startWorld(t, 'fleet', { tenants: 1 });
const { id, cluster } = world.tenants[0]!;
const gateway = await startGateway(t, world, { manageFleet: false });
const [client, tolerant] = [await gateway.client('/'), await gateway.client('/', { skipUnavailable: true })];

async function timed(asking: Promise<{ status: number }>): Promise<{ status: number; ms: number }> {
  const began = performance.now();
  return { status: (await asking).status, ms: Math.round(performance.now() - began) };
}

// The bounds leave room for a busy machine. upstream/server-health.test.ts has the exact times, on a virtual clock.
await t.test(
  'a paused member holds up the first list far less than a timeout, and later ones not at all',
  async (t) => {
    await client.get(CONFIG_MAPS);
    const pid = cluster!.apiServer()!.pid!;
    process.kill(pid, 'SIGSTOP');
    t.teardown(() => process.kill(pid, 'SIGCONT'));
    const first = await timed(client.request('GET', CONFIG_MAPS));
    t.ok(first.status === 503 && first.ms < 15_000, `the first: ${JSON.stringify(first)}`);
    const second = await timed(client.request('GET', CONFIG_MAPS));
    t.ok(second.status === 503 && second.ms < 4000, `the second: ${JSON.stringify(second)}`);
    const skipping = await timed(tolerant.request('GET', CONFIG_MAPS));
    t.ok(skipping.status === 200 && skipping.ms < 4000, `one that skips it: ${JSON.stringify(skipping)}`);
    t.hasStrict(await readyOf(client, id), { status: 'False', reason: 'Unavailable' });
  },
);

await t.test('a probe brings it back, with no request', async (t) => {
  await eventually(() => transitionsIn(gateway.logs).length > 1);
  t.equal((await client.request('GET', CONFIG_MAPS)).status, 200);
  t.same(transitionsIn(gateway.logs), [
    ['an upstream is failing', `workspace ${id}`, 'Unavailable'],
    ['an upstream is back', `workspace ${id}`, undefined],
  ]);
});
