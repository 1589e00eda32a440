// Records a stock controller-runtime controller, and replays it REPLAYS times. A race shows in only some replays.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import t, { type Test } from 'tap';
import type { Gateway } from '../../server/gateway.ts';
import { startRecording, startReplay } from '../../server/recording.ts';
import type { Exchange } from '../../upstream/recording/capture.ts';
import { formatCapture, readCapture } from '../../upstream/recording/har.ts';
import type { ReplayReport } from '../../upstream/recording/replayer.ts';
import { eventually } from '../support/eventually.ts';
import { bind, createExport } from '../support/exports.ts';
import { widgets } from '../support/kinds.ts';
import { scratchFolder } from '../support/scratch.ts';
import { type Backend, backends, startWorld } from '../support/world.ts';
import { gadgets, untilGone, Widget } from './painting.ts';
import { type Program, testWith } from './program.ts';

const REPLAYS = Number(process.env.REPLAYS) || 3;

/** Recorded on a kcp with two shards by the first release. It is never refreshed: it stands for users' captures. */
const FIRST_RELEASE = fileURLToPath(import.meta.resolve('#package/test/contract/first-release/painter.har'));

const EVICTED = /^evicted Widget/m;
const passed = { unmatched: [], missing: [] };

const settings = (stateDir: string) => ({ listen: '127.0.0.1:0', stateDir, logLevel: 'silent' as const });

async function startPainter(program: Program, gateway: Gateway, capture: string, dir: string) {
  const { setup } = await readCapture(capture);
  const home = /(?<=\/clusters\/).+/.exec(setup.contexts.home!.server)?.[0] ?? 'home';
  const kubeconfig = join(dir, 'painter.kubeconfig');
  await writeFile(kubeconfig, await gateway.kubeconfig(`/services/apiexport/${home}/widgets/flat`));
  return program.start(kubeconfig, 'controller');
}

/** One Widget in each of two tenants. Then one changes its colour, and the other is deleted. */
async function record(t: Test, program: Program, backend: Backend, capture: string): Promise<void> {
  const world = await startWorld(t, backend);
  const { kubeconfig, dir } = world;
  const gateway = await startRecording(capture, { ...settings(dir), kubeconfig, manageFleet: backend === 'fleet' });
  t.teardown(() => gateway.close());
  const claims = [{ resource: 'configmaps' }, { resource: 'events' }];
  const exported = await createExport(world, { kinds: [widgets, gadgets], claims });
  await Promise.all(world.tenants.map((tenant) => bind(tenant, exported)));
  const [red, blue] = await Widget.twins(t, world.tenants, 'demo');

  const painter = await startPainter(program, gateway, capture, dir);
  await Promise.all([red.untilEvent('Dried'), blue.untilEvent('Dried')]);
  await red.recolour('green');
  await red.untilPainted();
  await blue.delete();
  await untilGone(blue.tenant, blue.coatPath);
  await painter.untilPrinted(EVICTED);
  await painter.kill();
  await gateway.close();
}

/** Runs the painter until it has seen the deletion with which the recording ends, or has sent something else. */
async function replay(t: Test, program: Program, capture: string, rules?: string): Promise<ReplayReport> {
  const dir = await scratchFolder(t);
  const gateway = await startReplay(capture, settings(dir), { rules });
  t.teardown(() => gateway.close());
  const painter = await startPainter(program, gateway, capture, dir);
  await eventually(async () => gateway.report.value.unmatched.length > 0 || EVICTED.test(await painter.output()));
  await painter.kill();
  return gateway.report.value;
}

/** A copy of the first release's capture, as if another painter had been recorded. */
async function recordedOtherwise(t: Test, edit: (exchanges: Exchange[]) => Exchange[]): Promise<string> {
  const { setup, exchanges } = await readCapture(FIRST_RELEASE);
  const file = join(await scratchFolder(t), 'other.har');
  await writeFile(file, formatCapture(setup, edit(exchanges), 'test'));
  return file;
}

async function assertAlwaysPasses(t: Test, program: Program, capture: string): Promise<void> {
  for (let run = 1; run <= REPLAYS; run++) {
    await t.test(`replay ${run}`, async (t) => t.strictSame(await replay(t, program, capture), passed));
  }
}

for (const backend of backends) {
  await testWith(t, 'controller-runtime', `passes every replay of its recording on ${backend}`, async (t, program) => {
    const capture = join(await scratchFolder(t), 'painter.har');
    await t.test('recorded', (t) => record(t, program, backend, capture));
    await assertAlwaysPasses(t, program, capture);
  });
}

await testWith(t, 'controller-runtime', 'passes every replay of a capture from the first release', (t, program) =>
  assertAlwaysPasses(t, program, FIRST_RELEASE),
);

await testWith(
  t,
  'controller-runtime',
  'fails if it writes something else, unless a rule allows it',
  async (t, program) => {
    const inRose = (exchange: Exchange): Exchange =>
      JSON.parse(JSON.stringify(exchange).replaceAll('\\"red\\"', '\\"rose\\"'));
    const capture = await recordedOtherwise(t, (exchanges) =>
      exchanges.map((exchange) => (exchange.request.url.includes('/configmaps') ? inRose(exchange) : exchange)),
    );
    const { unmatched } = await replay(t, program, capture);
    t.match(unmatched, [
      /^POST \S+\/configmaps is not in the capture.*\n {2}body.data.colour: recorded "rose", sent "red"$/,
    ]);

    const rules = join(await scratchFolder(t), 'rules.yaml');
    await writeFile(rules, 'ignore: [{ resource: configmaps, field: data.colour }]');
    t.strictSame(await replay(t, program, capture, rules), passed);
  },
);

await testWith(t, 'controller-runtime', 'fails if it leaves a write out', async (t, program) => {
  const capture = await recordedOtherwise(t, (exchanges) => {
    const create = exchanges.find(
      ({ request, response }) => request.url.endsWith('/configmaps') && response.code === 201,
    );
    const second: Exchange = JSON.parse(JSON.stringify(create).replaceAll('demo', 'primer'));
    return [...exchanges, { ...second, sequence: Number.MAX_SAFE_INTEGER }];
  });
  const { unmatched, missing } = await replay(t, program, capture);
  t.strictSame(unmatched, []);
  t.match(missing.join(), /^POST \S+\/configmaps \(primer\)\n {2}data.colour: from nothing to "(red|blue)"\n[^,]+$/);
});
