/** What a webhook is shown of a tenant's writes, and what the tenant gets of its answers. */
import { isDeepStrictEqual } from 'node:util';
import type { Test } from 'tap';
import { workspaceExtra } from '../../../lib/kube/published.ts';
import { Client } from '../../support/client.ts';
import { eventually } from '../../support/eventually.ts';
import { bind } from '../../support/exports.ts';
import { collectionOf, widgets } from '../../support/kinds.ts';
import { allow } from '../../support/rbac.ts';
import { patching } from './operator.ts';
import { gadgets, type Stage, widget, WIDGETS } from './stage.ts';

const CLUSTER = 'kcp.io/cluster';

export async function testReviews(t: Test, { world, home, alpha, beta, operator, flat, gateway, exported }: Stage) {
  const onKcp = world.backend === 'kcp';
  const inAlpha = `${alpha.id}--default`;

  await t.test('a webhook sees the names of the flat view, and finds the object through it', async (t) => {
    for (const tenant of [alpha, beta]) {
      const namespace = `${tenant.id}--default`;
      await tenant.client.create(WIDGETS, widget('one', { secretNamespace: 'keys' }));
      await tenant.client.patch(`${WIDGETS}/one`, { spec: { size: 2 } });
      const { request } = operator.last('/validate');
      t.has(request, { operation: 'UPDATE', name: 'one', namespace, dryRun: false });
      t.same(request.userInfo.extra[workspaceExtra], [tenant.id]);
      const read = await flat.get(`${collectionOf(widgets, request.namespace)}/one`);
      t.same([request.object.spec, request.object.metadata.annotations], [read.spec, read.metadata.annotations]);
      t.same(request.oldObject.spec, { secretNamespace: `${tenant.id}--keys` });
      t.equal(request.oldObject.metadata.namespace, namespace);
    }
    await beta.client.patch(`${WIDGETS}/one/status`, { status: { phase: 'Painted' } });
    t.has(operator.last('/validate').request, { subResource: 'status', namespace: `${beta.id}--default` });
    await beta.client.delete(`${WIDGETS}/one?dryRun=All`);
    t.has(operator.last('/validate').request, { operation: 'DELETE', dryRun: true, namespace: `${beta.id}--default` });
    const line = gateway.logs.findLast(({ msg }) => msg === 'review');
    t.has(line, { type: 'validating', workspace: beta.id, operation: 'DELETE', name: 'one', outcome: 'allowed' });
  });

  await t.test("an annotation that a tenant forges does not make the review another's", async (t) => {
    const forged = { annotations: { [CLUSTER]: beta.id } };
    const applied = (name: string) => ({ ...widget(name, { size: 3 }), metadata: { name, ...forged } });
    operator.seen.length = 0;
    await alpha.client.request('PATCH', `${WIDGETS}/one?dryRun=All`, {
      body: { metadata: forged },
      headers: { 'content-type': 'application/merge-patch+json' },
    });
    await alpha.client.create(`${WIDGETS}?dryRun=All`, applied('created'));
    await alpha.client.apply(`${WIDGETS}/applied?dryRun=All`, applied('applied'));
    const shown = operator.seen.map(({ request }) => [
      request.namespace,
      request.object.metadata.annotations![CLUSTER],
    ]);
    t.same(shown, Array(6).fill([inAlpha, alpha.id]));
  });

  await t.test('a denial and its warnings reach the tenant in its own names', async (t) => {
    operator.handle(t, '/validate', ({ namespace }) => ({
      allowed: false,
      warnings: [`${namespace} is nearly full`],
      status: {
        code: 422,
        message: `no paint in ${namespace}`,
        details: { causes: [{ message: `see ${namespace}` }] },
      },
    }));
    const { status, body, headers } = await alpha.client.request('POST', WIDGETS, { body: widget('denied') });
    t.equal(status, 422);
    t.equal(body.message, 'admission webhook "validate.wildgate.dev" denied the request: no paint in default');
    t.same(body.details, { causes: [{ message: 'see default' }] });
    t.equal(headers.warning, '299 - "default is nearly full"');
  });

  await t.test('a mutation stores no flat name, and keeps 64-bit integers', async (t) => {
    operator.handle(t, '/mutate', ({ namespace }) =>
      patching([
        { op: 'add', path: '/metadata/annotations/origin', value: `hooks.${namespace}.svc` },
        { op: 'copy', from: '/metadata/namespace', path: '/spec/targetNamespace' },
        { op: 'copy', from: '/spec/big', path: '/spec/bigToo' },
      ]),
    );
    const body = JSON.stringify(widget('mutated', { big: 0 })).replace('"big":0', '"big":9007199254740993');
    const created = (await alpha.client.request('POST', WIDGETS, { body })).body;
    t.same(created.metadata.annotations, { origin: 'hooks.default.svc', ...(onKcp && { [CLUSTER]: alpha.id }) });
    t.equal(created.spec!.targetNamespace, 'default');
    t.match(operator.last('/validate').body, '"big":9007199254740993,"bigToo":9007199254740993');
  });

  await t.test('a mutation that names another tenant is refused, without naming it', async (t) => {
    const value = `${beta.id}--default`;
    operator.handle(t, '/mutate', () => patching([{ op: 'add', path: '/spec/targetNamespace', value }]));
    const { status, body } = await alpha.client.request('POST', WIDGETS, { body: widget('crossing') });
    t.equal(status, 422);
    t.match(body.message, 'its change names another workspace');
    t.notMatch(JSON.stringify(body), beta.id);
  });

  await t.test(
    'a webhook can copy the requester into the object and compare the two, as cert-manager does',
    async (t) => {
      const rule = { apiGroups: [widgets.group], resources: ['widgets'], verbs: ['create'] };
      await allow(alpha, 'bot', { kind: 'ServiceAccount', name: 'bot', namespace: 'default' }, [rule]);
      await alpha.client.create('/api/v1/namespaces/default/serviceaccounts', { metadata: { name: 'bot' } });
      const { status } = await alpha.client.create('/api/v1/namespaces/default/serviceaccounts/bot/token', {
        spec: {},
      });
      const { url, ca } = alpha.client.target;
      const bot = new Client({ url, ca, token: String(status!.token) });
      t.teardown(() => bot.close());
      operator.handle(t, '/mutate', ({ userInfo }) => patching([{ op: 'add', path: '/spec', value: userInfo }]));
      operator.handle(t, '/validate', ({ userInfo, object }) => ({
        allowed: isDeepStrictEqual(object.spec, userInfo),
      }));

      const { spec } = await eventually(() => bot.create(WIDGETS, widget('requested')));
      const { username, groups } = operator.last('/validate').request.userInfo;
      t.equal(username, `system:serviceaccount:${inAlpha}:bot`);
      t.ok(groups.includes(`system:serviceaccounts:${inAlpha}`));
      t.equal(spec!.username, 'system:serviceaccount:default:bot');
      t.notMatch(JSON.stringify(spec), new RegExp(`${alpha.id}--|${workspaceExtra}`));
    },
  );

  await t.test('a webhook that knows only v1beta1 gets that version', async (t) => {
    operator.handle(t, '/beta', () => ({ allowed: false, status: { message: 'too new' } }));
    const { body } = await alpha.client.request('POST', WIDGETS, { body: widget('old', {}, 'beta') });
    t.equal(body.message, 'admission webhook "beta.wildgate.dev" denied the request: too new');
    t.equal(operator.last('/beta').apiVersion, 'admission.k8s.io/v1beta1');
  });

  await t.test('objects are converted in both directions, and keep their own names', async (t) => {
    operator.handle(t, '/convert', ({ objects, desiredAPIVersion: apiVersion }) => ({
      result: { status: 'Success' },
      convertedObjects: objects.map(({ spec, ...object }) => {
        const [namespace, name] = String(spec!.target).split('/');
        const target = `${String(spec!.namespace)}/${String(spec!.name)}`;
        return { ...object, apiVersion, spec: apiVersion.endsWith('v2') ? { target } : { namespace, name } };
      }),
    }));
    const [v1, v2] = ['v1', 'v2'].map((version) => collectionOf({ ...gadgets, versions: [version] }, 'default'));
    const gadget = { apiVersion: `${gadgets.group}/v2`, kind: 'Gadget', metadata: { name: 'g' } };
    await alpha.client.create(v2!, { ...gadget, spec: { target: 'keys/paint' } });
    t.same((await alpha.client.get(`${v1}/g`)).spec, { namespace: 'keys', name: 'paint' });
    const [read] = (await alpha.client.get(v2!)).items;
    t.same([read!.metadata.namespace, read!.spec], ['default', { target: 'keys/paint' }]);
    t.same(read!.metadata.annotations, onKcp ? { [CLUSTER]: alpha.id } : undefined);
    const [shown] = operator.last('/convert').request.objects;
    t.equal(shown!.metadata.namespace, onKcp ? '_kcp--default' : inAlpha);
  });

  if (!onKcp) return;
  await t.test('a Scale, which names no workspace, is placed by its UID', async (t) => {
    operator.handle(t, '/convert', ({ objects, desiredAPIVersion: apiVersion }) => ({
      result: { status: 'Success' },
      convertedObjects: objects.map((object) => ({ ...object, apiVersion })),
    }));
    const path = collectionOf(gadgets, 'default');
    const gadget = { apiVersion: `${gadgets.group}/v1`, kind: 'Gadget', metadata: { name: 'scaled' } };
    for (const { client } of [alpha, beta]) await client.create(path, { ...gadget, spec: { replicas: 1 } });
    for (const { id, client } of [alpha, beta]) {
      await client.patch(`${path}/scaled/scale`, { spec: { replicas: 2 } });
      t.has(operator.last('/scale').request, { namespace: `${id}--default`, object: { kind: 'Scale' } });
    }
  });

  await t.test("the provider's own objects keep their names", async (t) => {
    await bind(home, { ...exported, claims: [] });
    await eventually(() => home.client.create(WIDGETS, widget('own')));
    t.has(operator.last('/validate').request, { name: 'own', namespace: 'default' });
  });
}
