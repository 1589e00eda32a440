import { readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { Client } from '../../support/client.ts';
import { wildgateIn } from '../../support/command.ts';
import { eventually } from '../../support/eventually.ts';
import { bind, createExport } from '../../support/exports.ts';
import { collectionOf, widgets } from '../../support/kinds.ts';
import { untilObject } from '../../support/workspace.ts';
import { startWorld } from '../../support/world.ts';

const SECRETS = '/api/v1/namespaces/default/secrets';
const WIDGETS = collectionOf(widgets, 'default');

const world = await startWorld(t, 'fleet', { tenants: 1 });
const { dir, home } = world;
const alpha = world.tenants[0]!;
const wildgate = wildgateIn(t, dir);
const read = (file: string) => readFile(join(dir, file), 'utf8');

async function start(line: string) {
  const running = wildgate.start(`${line} --listen 127.0.0.1:0`);
  await eventually(() => running.output.stderr.includes(' at https://'));
  return running;
}

async function kubeconfig(path: string): Promise<string> {
  const file = join(dir, 'client.kubeconfig');
  await writeFile(file, await wildgate.output(`kubeconfig ${path}`));
  return file;
}

const startController = async () =>
  wildgate.start('example widget', { KUBECONFIG: await kubeconfig('/services/apiexport/home/widgets/flat') });

t.test('a recording of a controller on a managed fleet is whole after Ctrl-C', async (t) => {
  const recording = await start(`record widget.har --kubeconfig ${world.kubeconfig} --manage-fleet`);
  await bind(alpha, await createExport(world, { claims: [{ resource: 'configmaps' }] }));
  const widget = { apiVersion: `${widgets.group}/v1`, kind: 'Widget', metadata: { name: 'demo' } };
  await alpha.client.create(WIDGETS, { ...widget, spec: { colour: 'red' } });
  const controller = await startController();
  await untilObject(alpha.client, `${WIDGETS}/demo`, ({ status }) => status?.painted === 'red');
  await alpha.client.patch(`${WIDGETS}/demo`, { spec: { colour: 'green' } });
  await controller.untilPrinted(/painted alpha--default\/demo green/);
  await controller.stop();

  t.match(await recording.stop('SIGINT'), { code: 0, stderr: /Saved widget.har/ });
  t.equal((await stat(join(dir, 'widget.har'))).mode & 0o777, 0o600);
  t.notOk((await read('widget.har')).includes('/leases'), "the binder's own requests are left out");
});

t.test('a recording that is killed has its traffic, and no secret of a real server', async (t) => {
  const recording = await start(`record secrets.har --kubeconfig ${world.kubeconfig}`);
  const client = Client.fromKubeconfig(await kubeconfig('/clusters/home'));
  t.teardown(() => client.close());
  const value = 'correct-horse-battery';
  const watch = await client.watch(SECRETS);
  await client.create(SECRETS, { metadata: { name: 'password' }, stringData: { value } });
  await watch.next();
  await client.get(SECRETS, { headers: { accept: 'application/json;as=Table;v=v1;g=meta.k8s.io' } });
  await t.rejects(
    client.patch(`${SECRETS}/password`, { data: { value } }),
    new RegExp(value),
    'the server quotes it in an error',
  );
  const accounts = '/api/v1/namespaces/default/serviceaccounts';
  await client.create(accounts, { metadata: { name: 'robot' } });
  const token = (await client.create(`${accounts}/robot/token`, { spec: {} })).status!.token as string;
  await client.create('/apis/authentication.k8s.io/v1/tokenreviews', { spec: { token } });

  await eventually(async () => (await read('secrets.har')).includes('/tokenreviews"'));
  await recording.stop('SIGKILL');
  const text = await read('secrets.har');
  t.equal(
    new URL(JSON.parse(text).log.entries.at(-1).request.url).pathname,
    '/apis/authentication.k8s.io/v1/tokenreviews',
  );
  const secrets = [
    value,
    Buffer.from(value).toString('base64'),
    token,
    home.client.target.token!,
    client.target.token!,
  ];
  t.strictSame(
    secrets.filter((secret) => text.includes(secret)),
    [],
  );
});

t.test('with the clusters gone, the same controller passes its replay', async (t) => {
  await Promise.all([home.cluster!.stop(), alpha.cluster!.stop()]);
  const replay = await start('replay widget.har --exit-when-done');
  const controller = await startController();
  t.match(await replay.ended, { code: 0, stderr: /Every request matched/ });
  t.notMatch(replay.output.stdout, 'does not answer', 'it tries no real server');
  await controller.untilPrinted(/demo red\n.*demo green\n/);
  await controller.stop();
});

t.test('a client that writes something else fails it, with a report', async (t) => {
  const replay = await start('replay widget.har');
  const client = Client.fromKubeconfig(await kubeconfig('/services/apiexport/home/widgets/flat'));
  t.teardown(() => client.close());
  const patch = [{ op: 'add', path: '/status', value: { painted: 'blue' } }];
  await t.rejects(client.patch(`${collectionOf(widgets, 'alpha--default')}/demo/status`, patch), /not in the capture/);

  const { code, stderr } = await replay.stop('SIGINT');
  t.equal(code, 1);
  t.match(stderr, /Unmatched: PATCH .*\n {2}body\[0\]\.value\.painted: recorded "red", sent "blue"/);
  t.match(stderr, /Recorded, but never sent: PATCH .*\/configmaps\/demo/);
});
