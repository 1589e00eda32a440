/** A wildcard request when a member cannot be asked, or the object is replaced under way. */
import { join } from 'node:path';
import type { Test } from 'tap';
import { writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { startGateway } from '../support/gateway.ts';
import { allow } from '../support/rbac.ts';
import { startRelay } from '../support/relay.ts';
import { CLUSTER, CONFIG_MAPS, configMap, referenceTo, refused, type Stage, warningsOf, within } from './stage.ts';
import { changes } from './writes.ts';

export async function testUncertainty(t: Test, { world, gateway, alpha, beta }: Stage): Promise<void> {
  const relay = await startRelay(t, alpha.cluster!.url);
  const kubeconfig = join(world.dir, 'relayed.kubeconfig');
  await writeKubeconfig(kubeconfig, [world.home.cluster!, { ...alpha.cluster!, url: relay.url }, beta.cluster!]);
  const wildcard = await (await startGateway(t, { ...world, kubeconfig }, { manageFleet: false })).client(
    '/clusters/*',
  );
  const path = `${CONFIG_MAPS}/sought`;
  const sought = await beta.client.create(CONFIG_MAPS, configMap('sought'));

  await t.test('a caller whom every member refuses gets 403, not 404', async (t) => {
    const alice = await gateway.client('/clusters/*', { as: 'alice' });
    for (const method of ['GET', 'DELETE']) refused(t, await alice.request(method, path), 403, /alice/, method);
    const rule = { apiGroups: [''], resources: ['configmaps'], verbs: ['get'] };
    await allow(beta, 'alice', { kind: 'User', name: 'alice' }, [rule]);
    await eventually(() => alice.get(path));
    refused(
      t,
      await alice.request('GET', `${CONFIG_MAPS}/none`),
      404,
      'configmaps "none" not found',
      'once one member answers her',
    );
    refused(t, await alice.request('DELETE', path), 403, /cannot delete/);
  });

  await t.test('a write that was resolved by name cannot land on a namesake made meanwhile', async (t) => {
    const writes = changes.map(([title, send]) => ({
      title,
      send: (client: Client) => send(client, { name: 'replaced', value: 'overwritten' }),
    }));
    const replaced = `${CONFIG_MAPS}/replaced`;
    writes.push({ title: 'a delete', send: (client) => client.request('DELETE', replaced) });
    const answered = async () => {
      const { body } = await beta.client.request<string>('GET', '/metrics');
      return /^apiserver_request_total\{code="200".*resource="configmaps".*verb="GET".*$/m.exec(body)?.[0];
    };
    await beta.client.create(CONFIG_MAPS, configMap('replaced'));
    for (const { title, send } of writes) {
      // The gateway has beta's answer and waits for alpha's, which is held back until the object is another.
      const before = await answered();
      relay.mute();
      const writing = send(wildcard);
      await eventually(async () => (await answered()) !== before);
      await beta.client.delete(replaced);
      const { metadata } = await beta.client.create(CONFIG_MAPS, configMap('replaced'));
      relay.restore();
      t.match((await writing).body, { kind: 'Status', status: 'Failure', message: /uid/i }, title);
      const { items } = await beta.client.get(`${CONFIG_MAPS}?fieldSelector=metadata.name=replaced`);
      t.equal(items[0]?.metadata.resourceVersion, metadata.resourceVersion);
    }
  });

  await t.test('while a member is down', async (t) => {
    relay.cut();
    t.teardown(() => relay.restore());
    const found = await wildcard.request('GET', path);
    t.equal(found.status, 200, 'a read that finds its object elsewhere is served');
    t.match(warningsOf(found), /alpha is unavailable/);

    const down = /alpha is unavailable/;
    const missed = await wildcard.request('GET', `${CONFIG_MAPS}/none`);
    refused(t, missed, 503, down, 'a miss is not 404');
    t.equal(missed.headers['retry-after'], '1');
    refused(t, await wildcard.request('GET', path, within(alpha)), 503, down);

    for (const metadata of [{}, { uid: sought.metadata.uid }, { ownerReferences: [referenceTo(sought)] }])
      for (const [title, send] of changes)
        refused(t, await send(wildcard, { name: 'sought', value: 'unsure', metadata }), 503, down, title);
    refused(t, await wildcard.request('DELETE', path), 503, down);
    t.same(await beta.client.get(path), sought, 'no write that needs every answer was made');
    await wildcard.patch(path, { metadata: { annotations: { [CLUSTER]: beta.id } }, data: { value: 'sure' } });

    t.match(warningsOf(await wildcard.request('GET', '/api/v1')), down, 'discovery is served with a warning');
    refused(t, await wildcard.request('GET', '/apis/unknown.wildgate.dev/v1'), 503, down);
  });
}
