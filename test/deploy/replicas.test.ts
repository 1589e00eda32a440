import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import t, { type Test } from 'tap';
import { Client } from '../support/client.ts';
import { wildgateIn } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { bind, createExport } from '../support/exports.ts';
import { collectionOf, widgets } from '../support/kinds.ts';
import { untilObject } from '../support/workspace.ts';
import { backends, startWorld } from '../support/world.ts';

const WIDGETS = collectionOf(widgets, 'default');

/** Like a Service: each connection goes to the next replica, and one that has died stays in turn until it is removed. */
async function startRoundRobin(t: Test) {
  const replicas: string[] = [];
  let turn = 0;
  const server = createServer((client) => {
    const { port } = new URL(replicas[turn++ % replicas.length]!);
    pipeline(client, connect(Number(port), '127.0.0.1'), client, () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => void server.close());
  return { replicas, url: `https://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

for (const backend of backends) {
  await t.test(`on ${backend}, nothing is lost when the replica under a watching controller is killed`, async (t) => {
    const world = await startWorld(t, backend);
    const wildgate = wildgateIn(t, world.dir);
    const service = await startRoundRobin(t);
    const flags = `--kubeconfig ${world.kubeconfig} --external-url ${service.url} --manage-fleet ${backend === 'fleet'}`;
    const [doomed, survivor] = await Promise.all([wildgate.serve(flags), wildgate.serve(flags)]);
    const exported = await createExport(world, { claims: [{ resource: 'configmaps' }] });
    await Promise.all(world.tenants.map((tenant) => bind(tenant, exported)));

    const inEach = (name: string, act: (client: Client, path: string) => Promise<unknown>) =>
      Promise.all(world.tenants.map(({ client }) => act(client, `${WIDGETS}/${name}`)));
    const put = (name: string, colour: string) =>
      inEach(name, (client, path) =>
        client.apply(path, { apiVersion: `${widgets.group}/v1`, kind: 'Widget', metadata: { name }, spec: { colour } }),
      );
    const untilPainted = (name: string, colour: string) =>
      inEach(name, (client, path) => untilObject(client, path, ({ status }) => status?.painted === colour));

    // With one replica in turn, every watch is sure to be on it.
    service.replicas.push(doomed.url);
    const kubeconfig = join(world.dir, 'controller.kubeconfig');
    await writeFile(kubeconfig, await wildgate.output(`kubeconfig ${exported.endpoint}/flat`));
    const controller = wildgate.start('example widget', { KUBECONFIG: kubeconfig });
    for (const name of ['changed', 'deleted']) await put(name, 'red');
    for (const name of ['changed', 'deleted']) await untilPainted(name, 'red');
    const client = Client.fromKubeconfig(kubeconfig);
    t.teardown(() => client.close());
    const cursor = (await client.get(collectionOf(widgets))).metadata.resourceVersion;
    const watchFromCursor = () => client.watch(`${collectionOf(widgets)}?resourceVersion=${cursor}`);
    const cutOff = await watchFromCursor();

    service.replicas.push(survivor.url);
    await Promise.all([put('meanwhile', 'blue'), doomed.stop('SIGKILL')]);
    t.equal(await cutOff.ended, 'broken');
    await put('changed', 'green');
    await inEach('deleted', (client, path) => client.delete(path));
    await eventually(() => /watching .* failed/.test(controller.output.stderr));
    service.replicas.shift();

    await untilPainted('meanwhile', 'blue');
    await untilPainted('changed', 'green');
    for (const { client } of world.tenants) {
      const configMap = (name: string) => client.request('GET', `/api/v1/namespaces/default/configmaps/${name}`);
      t.same((await configMap('changed')).body.data, { colour: 'green' });
      await eventually(async () => (await configMap('deleted')).status === 404);
    }

    const resumed = await watchFromCursor();
    for (const { id } of world.tenants) {
      const own = () => resumed.events.filter(({ object }) => object.metadata.namespace === `${id}--default`);
      await eventually(() => own().length >= 5);
      t.same(
        own()
          .map(({ type, object }) => `${type} ${object.metadata.name}`)
          .sort(),
        ['ADDED meanwhile', 'DELETED deleted', 'MODIFIED changed', 'MODIFIED changed', 'MODIFIED meanwhile'],
        "the survivor resumes the dead replica's cursor, with each change once",
      );
    }
  });
}
