import t from 'tap';
import { rule, underRbac } from '../auth/accounts.ts';
import { eventually } from '../support/eventually.ts';
import { API_BINDINGS, bind, type ClaimAnswer, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { notGranted } from '../support/messages.ts';
import { backends, startWorld } from '../support/world.ts';
import { toProtobuf } from '../views/flat/protobuf-schema.ts';
import { answer, configMap, keysIn, listed, MAPS, statusOf, untilCached, untilKeys, untilStatus } from './tenants.ts';

const SECRETS = '/api/v1/namespaces/default/secrets';
const ACCOUNTS = '/api/v1/namespaces/default/serviceaccounts';
const NAMESPACES = '/api/v1/namespaces';
const [ours, theirs] = [{ team: 'ours' }, { team: 'theirs' }];
const selector = { matchLabels: ours };
const typed = (type: string) => ({ 'content-type': `application/${type}` });

/** Each way to write a ConfigMap: its method, its type, and a body that gives it these labels and this data. */
const WAYS: Record<string, [method: string, type: string, body: (...given: Parameters<typeof configMap>) => unknown]> =
  {
    update: ['PUT', 'json', configMap],
    protobuf: ['PUT', 'vnd.kubernetes.protobuf', (...given) => asProtobuf(configMap(...given))],
    apply: ['PATCH', 'apply-patch+yaml', configMap],
    merge: ['PATCH', 'merge-patch+json', configMap],
    strategic: ['PATCH', 'strategic-merge-patch+json', configMap],
    json: [
      'PATCH',
      'json-patch+json',
      (_name, labels, data) => [
        ...(labels ? [{ op: 'add', path: '/metadata/labels', value: labels }] : []),
        { op: 'add', path: '/data', value: data },
      ],
    ],
  };

function asProtobuf({ metadata, data }: ReturnType<typeof configMap>): Buffer {
  const bare = toProtobuf('ConfigMap', JSON.parse(JSON.stringify({ metadata, data })));
  const typeMeta = Buffer.from('\n\x0f\n\x02v1\x12\tConfigMap');
  return Buffer.concat([bare.subarray(0, 4), typeMeta, bare.subarray(4)]);
}

for (const backend of backends) {
  await t.test(backend, async (t) => {
    const world = await underRbac(await startWorld(t, backend, { tenants: 1 }), {
      serves: ['exports'],
      content: [rule('', '*')],
    });
    const tenant = world.tenants[0]!;
    const gateway = await startGateway(t, world);
    const secrets = { resource: 'secrets', verbs: ['get', 'list', 'watch', 'update', 'patch', 'create'] };
    const claims = [{ resource: 'configmaps' }, { resource: 'namespaces' }, { resource: 'serviceaccounts' }, secrets];
    const exported = await createExport(world, { kinds: [], claims });
    const answers: ClaimAnswer[] = [
      { resource: 'configmaps', selector },
      { resource: 'namespaces', selector },
      { resource: 'serviceaccounts' },
      { resource: 'secrets', verbs: ['list', 'update', 'patch', 'delete'] },
    ];
    await bind(tenant, exported, { claims: answers });
    const client = await gateway.client(`${exported.endpoint}/clusters/${tenant.id}`);
    const wildcard = await gateway.client(exported.endpoint);

    const code = async (method: string, path: string, body?: unknown, type = 'json') =>
      (await client.request(method, path, { body, headers: typed(type) })).status;
    const stored = (name: string) => tenant.client.get(`${MAPS}/${name}`);
    async function plant(name: string, labels: Record<string, string>) {
      const object = await tenant.client.create(MAPS, configMap(name, labels));
      if (labels === ours) await untilStatus(client, `${MAPS}/${name}`, 200);
      return object;
    }
    // kcp hides an object outside the selector itself, so there the gateway cannot tell it from a missing one.
    const hidden = backend === 'kcp' ? [403, 404, 409] : [403];
    await Promise.all([plant('mine', ours), plant('private', theirs)]);

    await t.test('reads show only what matches the selector', async (t) => {
      t.same(await listed(client, MAPS), keysIn(tenant, 'mine'));
      t.same(await listed(wildcard, `${MAPS}?labelSelector=team%3Dtheirs`), []);
      t.same(await listed(wildcard, `${MAPS}?fieldSelector=metadata.name%3Dprivate`), []);
      for (const as of ['', ';as=Table;g=meta.k8s.io;v=v1', ';as=PartialObjectMetadata;g=meta.k8s.io;v=v1']) {
        const get = (name: string) =>
          client.request('GET', `${MAPS}/${name}?includeObject=None`, { headers: { accept: `application/json${as}` } });
        t.equal((await get('mine')).status, 200, `application/json${as}`);
        t.ok(hidden.includes((await get('private')).status));
      }
    });

    await t.test('an object enters and leaves a watch with its labels, and takes no later edit along', async (t) => {
      const watches = await Promise.all([client.watch(MAPS), wildcard.watch(MAPS)]);
      await plant('mover', theirs);
      await tenant.client.patch(`${MAPS}/mover`, { metadata: { labels: ours } });
      for (const watch of watches) await untilCached(watch, keysIn(tenant, 'mine', 'mover'));
      await tenant.client.patch(`${MAPS}/private`, { data: { key: 'classified' } });
      await tenant.client.patch(`${MAPS}/mover`, { metadata: { labels: theirs }, data: { key: 'classified' } });
      for (const watch of watches) {
        await untilCached(watch, keysIn(tenant, 'mine'));
        t.notMatch(JSON.stringify(watch.events), /classified|"private"/);
        watch.close();
      }
    });

    await t.test('a create gets the labels of the selector, and may not contradict it', async (t) => {
      for (const way of ['update', 'protobuf', 'apply']) {
        const [, type, body] = WAYS[way]!;
        const create = (name: string, labels?: Record<string, string>) =>
          way === 'apply'
            ? code('PATCH', `${MAPS}/${name}?fieldManager=test`, body(name, labels), type)
            : code('POST', MAPS, body(name, labels), type);
        t.equal(await create(`new-${way}`), 201, type);
        t.hasStrict((await stored(`new-${way}`)).metadata.labels, ours);
        t.equal(await create('contrary', theirs), 403);
      }
      t.equal(await statusOf(tenant.client, `${MAPS}/contrary`), 404);
      // kcp's own endpoint turns an apply that creates into a create.
      const operation = backend === 'kcp' ? 'Update' : 'Apply';
      t.hasStrict((await stored('new-apply')).metadata.managedFields, [{ manager: 'test', operation }]);
    });

    for (const [way, [method, type, body]] of Object.entries(WAYS)) {
      await t.test(`a write by ${way} must match before and after, and its dry run stores nothing`, async (t) => {
        const write = (name: string, labels?: Record<string, string>, query = '') => {
          const options = `?fieldManager=test${way === 'apply' ? '&force=true' : ''}${query}`;
          return code(method, `${MAPS}/${name}${options}`, body(name, labels, { way }), type);
        };
        await plant(way, ours);
        const before = await Promise.all([stored(way), stored('private')]);
        t.equal(await write(way, theirs), 403, 'out of the selector');
        t.ok(hidden.includes(await write('private', ours)), 'into the selector');
        t.equal(await write(way, ours, '&dryRun=All'), 200);
        t.same(await Promise.all([stored(way), stored('private')]), before);
        t.equal(await write(way), 200);
        t.hasStrict(await stored(way), { metadata: { labels: ours }, data: { way } });
      });
    }

    await t.test('no patch strips the label', async (t) => {
      const patches = [
        ['json-patch+json', [{ op: 'remove', path: '/metadata/labels/team' }]],
        ['merge-patch+json', { metadata: { labels: null } }],
        ['merge-patch+json', { metadata: { labels: { team: null } } }],
        ['strategic-merge-patch+json', { metadata: { labels: { $patch: 'delete' } } }],
      ] as const;
      for (const [type, body] of patches) {
        t.ok((await code('PATCH', `${MAPS}/mine`, body, type)) < 500);
        t.hasStrict((await stored('mine')).metadata.labels, ours, JSON.stringify(body));
      }
    });

    await t.test('an apply that would create stores nothing on a dry run', async (t) => {
      const path = `${MAPS}/rehearsed`;
      t.equal(
        await code('PATCH', `${path}?fieldManager=t&dryRun=All`, configMap('rehearsed'), 'apply-patch+yaml'),
        201,
      );
      t.equal(await statusOf(tenant.client, path), 404);
    });

    await t.test('an apply that creates never takes over an object that appears meanwhile', async (t) => {
      for (let round = 0; round < 15; round++) {
        const name = `twin${round}`;
        const applying = code(
          'PATCH',
          `${MAPS}/${name}?fieldManager=t&force=true`,
          configMap(name),
          'apply-patch+yaml',
        );
        for (let reads = 0; reads < round; reads++) await stored('private');
        const { status } = await tenant.client.request('POST', MAPS, { body: configMap(name, theirs) });
        await applying;
        t.hasStrict((await stored(name)).metadata.labels, status === 201 ? theirs : ours);
      }
    });

    await t.test('a write that races with the tenant never lands on an object that has left', async (t) => {
      for (let round = 0; round < 15; round++) {
        const name = `race${round}`;
        await plant(name, ours);
        const writing = code('PATCH', `${MAPS}/${name}`, { data: { by: 'provider' } }, 'merge-patch+json');
        for (let reads = 0; reads < round % 5; reads++) await stored(name);
        const left = await tenant.client.patch(`${MAPS}/${name}`, { metadata: { labels: theirs } });
        await writing;
        t.hasStrict(await stored(name), { metadata: { labels: theirs } });
        t.same((await stored(name)).data, left.data);
      }
    });

    await t.test('delete and deletecollection spare what is outside the selector', async (t) => {
      t.ok(hidden.includes(await code('DELETE', `${MAPS}/private`)));
      t.equal(await code('DELETE', `${MAPS}/mine?dryRun=All`), 200);
      t.equal(await code('DELETE', `${MAPS}/mine`), 200);
      t.equal(await code('DELETE', `${MAPS}?labelSelector=team%3Dtheirs`), 200);
      t.equal(await code('DELETE', MAPS), 200);
      const { items } = await tenant.client.get(`${MAPS}?labelSelector=team`);
      t.same(new Set(items.map(({ metadata }) => metadata.labels?.team)), new Set(['theirs']));
      t.equal(await statusOf(tenant.client, `${MAPS}/private`), 200);
    });

    await t.test('status follows the selector, and is the only subresource', async (t) => {
      await client.create(NAMESPACES, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'made' } });
      await untilStatus(client, `${NAMESPACES}/made`, 200);
      const patch = (name: string, body: object) =>
        code('PATCH', `${NAMESPACES}/${name}/status`, body, 'merge-patch+json');
      const status = { conditions: [{ type: 'Seen', status: 'True' }] };
      t.equal(await patch('made', { status }), 200);
      t.ok(hidden.includes(await patch('default', { status })));
      await patch('made', { metadata: { labels: theirs } });
      t.hasStrict(await tenant.client.get(`${NAMESPACES}/made`), { metadata: { labels: ours }, status });
      t.equal(await code('PUT', `${NAMESPACES}/made/finalize`, { metadata: { name: 'made' } }), 403);
      await client.create(ACCOUNTS, { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'robot' } });
      t.equal(await code('POST', `${ACCOUNTS}/robot/token`, { spec: {} }), 403);
    });

    await t.test('a claim grants the verbs that both sides name, each without the others', async (t) => {
      const secret = (name: string) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name } });
      await tenant.client.create(SECRETS, secret('key'));
      await untilKeys(() => listed(client, `${SECRETS}?fieldSelector=metadata.name%3Dkey`), keysIn(tenant, 'key'));
      t.equal(await code('PUT', `${SECRETS}/key`, secret('key')), 200, 'update needs no get');
      t.equal((await wildcard.request('PUT', `${SECRETS}/key`, { body: secret('key') })).status, 200);
      t.equal(await code('DELETE', `${SECRETS}/key`), 403, 'accepted but not claimed');
      t.equal(await code('GET', `${SECRETS}?watch=true`), 403, 'claimed but not accepted');
      t.equal(await code('POST', SECRETS, secret('other')), 403);
      t.equal(await code('PATCH', `${SECRETS}/other?fieldManager=t`, secret('other'), 'apply-patch+yaml'), 403);
      t.equal(await statusOf(tenant.client, `${SECRETS}/other`), 404);
      t.hasStrict(await client.request('GET', `${SECRETS}/key`), {
        status: 403,
        body: { reason: 'Forbidden', message: notGranted(tenant.id, 'get on secrets "key" in namespace "default"') },
      });
      t.equal(await code('PATCH', `${API_BINDINGS}/widgets`, { spec: {} }, 'merge-patch+json'), 403);
    });

    await t.test('a selector of expressions adds no labels', async (t) => {
      const matchExpressions = [{ key: 'team', operator: 'In', values: ['theirs', 'guests'] }];
      await answer(tenant, exported, [{ resource: 'configmaps', selector: { matchExpressions } }]);
      await untilStatus(client, `${MAPS}/private`, 200);
      t.equal(await code('POST', MAPS, configMap('plain')), 403);
      t.equal(await code('POST', MAPS, configMap('guest', { team: 'guests' })), 201);
    });

    await t.test('a binding grants while it is being deleted, and no longer once it is gone', async (t) => {
      const binding = `${API_BINDINGS}/widgets`;
      const hold = 'example.com/hold';
      const { metadata } = await tenant.client.get(binding);
      await tenant.client.patch(binding, { metadata: { finalizers: [...((metadata.finalizers as []) ?? []), hold] } });
      await tenant.client.delete(binding);
      await eventually(async () => String((await client.get(binding)).metadata.finalizers) === hold);
      t.equal(await code('PATCH', `${MAPS}/private`, { data: { clean: 'up' } }, 'merge-patch+json'), 200);
      await tenant.client.patch(binding, { metadata: { finalizers: [] } });
      t.same(await untilKeys(() => listed(wildcard, MAPS), []), []);
      t.equal(await statusOf(client, `${MAPS}/private`), 403);
    });
  });
}
