/** Objects that have a Node's name follow it in the flat view. */
import type { Test } from 'tap';
import type { KubeObject } from '../support/objects.ts';
import { holds, refused, type Stage } from './stage.ts';

const API = '/apis/coordination.k8s.io/v1';
const LEASES = `${API}/namespaces/kube-node-lease/leases`;

const lease = (name: string) => ({
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  metadata: { name, namespace: 'kube-node-lease', labels: { test: 'named' } },
  spec: { holderIdentity: name },
});
const keyOf = ({ metadata }: KubeObject) => `${metadata.namespace}/${metadata.name}`;

export async function testNamedAfterNodes(t: Test, { world: { home }, gateway, alpha, beta }: Stage): Promise<void> {
  const flat = await gateway.client('/flat');
  const listed = async (path: string, fields = '') =>
    (await flat.get(`${path}?labelSelector=test=named&fieldSelector=${fields}`)).items.map(keyOf).sort();

  await t.test("a Node's Lease is listed once, under the Node's flat name", async (t) => {
    for (const { client } of [home, alpha, beta]) await client.create(LEASES, lease('n'));
    await home.client.create(LEASES, lease('alpha--n'));
    await beta.client.create(`${API}/namespaces/default/leases`, {
      metadata: { name: 'alpha--n', labels: { test: 'named' } },
    });
    const ofNodes = ['alpha--n', 'beta--n', 'home--alpha--n', 'n'].map((name) => `kube-node-lease/${name}`);
    const other = 'beta--default/alpha--n';

    t.same(await listed(`${API}/leases`), [other, ...ofNodes]);
    t.same(await listed(LEASES), ofNodes);
    t.same(await listed(`${API}/leases`, 'metadata.namespace=kube-node-lease'), ofNodes);
    t.same(await listed(`${API}/leases`, 'metadata.namespace!=kube-node-lease'), [other]);
    t.same(await listed(`${API}/leases`, 'metadata.name=alpha--n'), [other, ofNodes[0]]);
    t.same(await listed(`${API}/leases`, 'metadata.name=n'), [ofNodes[3]]);
    t.same(await listed(LEASES, 'metadata.name!=n'), ofNodes.slice(0, 3));
    for (const key of ofNodes) {
      const name = key.split('/')[1];
      t.same(await listed(LEASES, `metadata.name=${name}`), [key]);
      t.has(await flat.get(`${LEASES}/${name}`), lease(name!));
    }
    const table = await flat.get(`${LEASES}/alpha--n`, {
      headers: { accept: 'application/json;as=Table;v=v1;g=meta.k8s.io' },
    });
    t.has(table.rows, [{ cells: ['alpha--n', 'alpha--n'] }]);
  });

  await t.test("it is still served in its member's own namespace", async (t) => {
    const path = `${API}/namespaces/alpha--kube-node-lease/leases`;
    t.same(await listed(path), ['alpha--kube-node-lease/n']);
    t.equal(keyOf(await flat.replace(`${path}/n`, await flat.get(`${path}/n`))), 'alpha--kube-node-lease/n');
  });

  await t.test('it is written and watched under that name', async (t) => {
    const path = `${LEASES}/alpha--new`;
    const { resourceVersion } = (await flat.get(LEASES)).metadata;
    const watch = await flat.watch(`${LEASES}?labelSelector=test=named&resourceVersion=${resourceVersion}`);
    t.teardown(() => watch.close());
    const created = await flat.create(LEASES, lease('alpha--new'));
    t.has(created, lease('alpha--new'));
    t.has(await alpha.client.get(`${LEASES}/new`), lease('new'));
    t.has(await watch.next(), { type: 'ADDED', object: lease('alpha--new') });

    refused(t, await flat.request('POST', LEASES, { body: lease('alpha--new') }), 409, /"alpha--new" already exists/);
    refused(t, await flat.request('PUT', path, { body: lease('new') }), 400, /its name is "new"/);
    await flat.replace(path, created);
    await flat.apply(path, lease('alpha--new'));
    await flat.patch(path, [
      { op: 'test', path: '/metadata/name', value: 'alpha--new' },
      { op: 'test', path: '/metadata/namespace', value: 'kube-node-lease' },
      { op: 'replace', path: '/spec', value: { holderIdentity: 'alpha--new', leaseTransitions: 1 } },
    ]);
    t.same((await alpha.client.get(`${LEASES}/new`)).spec, { holderIdentity: 'new', leaseTransitions: 1 });
    t.has(await flat.delete(path), { details: { name: 'alpha--new' } });
    t.has((await flat.request('GET', path)).body, { code: 404, details: { name: 'alpha--new' } });

    refused(t, await flat.request('POST', LEASES, { body: lease('ghost--n') }), 403, /"ghost" is not a member/);
    refused(t, await flat.request('DELETE', LEASES), 400, /not confined to one workspace/);
    await flat.delete(`${LEASES}?fieldSelector=metadata.name=beta--n`);
    t.same(await Promise.all([home, alpha, beta].map((each) => holds(each, `${LEASES}/n`))), [true, true, false]);
  });

  await t.test("a CSINode has its Node's flat name", async (t) => {
    const path = '/apis/storage.k8s.io/v1/csinodes';
    await flat.create(path, { metadata: { name: 'alpha--n' }, spec: { drivers: [] } });
    t.ok(await holds(alpha, `${path}/n`));
    t.same(
      (await flat.get(path)).items.map(({ metadata }) => metadata.name),
      ['alpha--n'],
    );
  });
}
