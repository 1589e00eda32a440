/** What the differential test cannot provoke or see. */
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { pino } from 'pino';
import t from 'tap';
import { Lifetime, systemClock } from '../../lib/async/clock.ts';
import { constant } from '../../lib/async/live.ts';
import { mediaTypes } from '../../lib/kube/body.ts';
import { getRequest } from '../../lib/kube/resource.ts';
import type { StatusError } from '../../lib/kube/status.ts';
import { openCluster } from '../../server/pod-cluster.ts';
import { DiscoveryCache } from '../../upstream/discovery-cache.ts';
import { everything, type Grant } from '../../workspaces/grants/grant.ts';
import { WorkspaceClient } from '../../workspaces/workspace-client.ts';
import { eventually } from '../support/eventually.ts';
import { bind, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { warning } from '../support/messages.ts';
import { scratchFolder } from '../support/scratch.ts';
import { startWorld } from '../support/world.ts';

const MAPS = '/api/v1/namespaces/default/configmaps';

await t.test('on a fleet', async (t) => {
  const dir = await scratchFolder(t);
  const [policy, auditLog] = [join(dir, 'policy.json'), join(dir, 'audit.log')];
  const rules = [
    { level: 'Metadata', verbs: ['get'], resources: [{ resources: ['configmaps'], resourceNames: ['audited'] }] },
  ];
  await writeFile(policy, JSON.stringify({ apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules }));
  const extraArgs = [`--audit-policy-file=${policy}`, `--audit-log-path=${auditLog}`];
  const world = await startWorld(t, 'fleet', { tenants: 1, extraArgs });
  const alpha = world.tenants[0]!;
  const gateway = await startGateway(t, world);
  const [root, member, flat] = [
    await gateway.client('/'),
    await gateway.client('/clusters/alpha'),
    await gateway.client('/flat'),
  ];
  const claim = { resource: 'configmaps' };
  const exported = await createExport(world, { claims: [claim] });
  await bind(alpha, exported, { claims: [{ ...claim, selector: { matchLabels: { shown: 'yes' } } }] });
  for (const name of ['a', 'b', 'c'])
    await alpha.client.create(MAPS, { metadata: { name, labels: { shown: name === 'c' ? 'no' : 'yes' } } });
  await world.home.client.create(MAPS, { metadata: { name: 'h' } });

  await t.test('remainingItemCount counts only what the caller may see', async (t) => {
    const limited = await gateway.client(`${exported.endpoint}/clusters/alpha`);
    await eventually(async () => (await limited.get(MAPS)).items.length === 2);
    const counts = [];
    for (const client of [member, root, limited])
      counts.push((await client.get(`${MAPS}?limit=1`)).metadata.remainingItemCount);
    t.strictSame(counts, [2, 3, undefined]);
  });

  await t.test("a get may name a list's version", async (t) => {
    const { resourceVersion } = (await flat.get('/api/v1/configmaps')).metadata;
    const answers = [
      await root.request('GET', `${MAPS}/a?resourceVersion=${resourceVersion}`),
      await flat.request('GET', `/api/v1/namespaces/alpha--default/configmaps/a?resourceVersion=${resourceVersion}`),
    ];
    t.strictSame(
      answers.map(({ status }) => status),
      [200, 200],
    );
  });

  await t.test('a refusal keeps its Warnings, also when it is translated', async (t) => {
    const body = { metadata: { name: 'a' }, surplus: 1 };
    const answers = [
      await member.request('POST', MAPS, { body }),
      await flat.request('POST', '/api/v1/namespaces/alpha--missing/configmaps', { body }),
    ];
    const surplus = warning('unknown field "surplus"');
    t.strictSame(
      answers.map(({ status, headers }) => [status, headers.warning]),
      [
        [409, surplus],
        [404, surplus],
      ],
    );
  });

  await t.test("the server's Audit-ID is the id in the gateway's log", async (t) => {
    const { headers } = await member.request('GET', `${MAPS}/audited`, { headers: { 'audit-id': 'forged' } });
    const event = await eventually(async () => JSON.parse((await readFile(auditLog, 'utf8')).split('\n')[0]!));
    const line = gateway.logs.find(({ name }) => name === 'audited');
    t.strictSame([event.auditID, line?.reqId], [headers['audit-id'], headers['audit-id']]);
  });

  await t.test('protobuf is passed on where nothing must read the object', async (t) => {
    const lifetime = new Lifetime();
    t.teardown(() => lifetime.end());
    const { signal } = lifetime;
    const upstream = await openCluster('home', world.kubeconfig, {
      timeoutSeconds: 60,
      clock: systemClock,
      log: pino({ enabled: false }),
      signal,
    });
    const workspace = { id: 'home', path: 'home', upstream, discoveryCache: new DiscoveryCache(upstream) };
    const headers = { accept: `${mediaTypes.protobuf},${mediaTypes.json}` };
    // Without `annotatesObjects`, it is as on kcp.
    const get = (name: string, grant: Grant, annotatesObjects = false) =>
      new WorkspaceClient(workspace, { grant: constant(grant), as: undefined, annotatesObjects }).send(
        { ...getRequest({ group: '', version: 'v1', resource: 'configmaps', namespace: 'default', name }), headers },
        signal,
        true,
      );
    const { stream } = await get('h', everything);
    t.equal(await text(stream!), (await world.home.client.request<string>('GET', `${MAPS}/h`, { headers })).body);
    const refusal = await get('none', everything).catch((error: StatusError) => JSON.parse(error.bytes().toString()));
    t.strictSame(refusal, (await world.home.client.request('GET', `${MAPS}/none`)).body);
    t.ok((await get('h', everything, true)).item, 'not where the gateway annotates');
    const selected = everything.map((rule) => ({ ...rule, selector: { matchLabels: { shown: 'yes' } } }));
    await t.rejects(get('h', selected), { code: 403 }, 'nor past a selector');
  });

  await t.test('one whole cluster serves its non-resource paths', async (t) => {
    for (const path of ['/readyz/etcd', '/openid/v1/jwks', '/.well-known/openid-configuration']) {
      const [own, passed] = [await alpha.client.request('GET', path), await member.request('GET', path)];
      t.strictSame(
        [passed.status, passed.headers['content-type'], passed.body],
        [200, own.headers['content-type'], own.body],
        path,
      );
    }
    const table: [string, Parameters<typeof gateway.client>[1], string, number][] = [
      ['/', {}, '/clusters/alpha/metrics/slis', 200],
      ['/', { as: 'ada' }, '/clusters/alpha/metrics/slis', 403],
      ['/', { as: 'ada' }, '/clusters/alpha/openid/v1/jwks', 403],
      ['/', {}, '/openid/v1/jwks', 404],
      ['/flat', {}, '/openid/v1/jwks', 404],
      ['/', { workspaces: ['alpha'] }, '/clusters/home/readyz/etcd', 403],
      ['/clusters/alpha', {}, '/clusters/home/readyz/etcd', 404],
      ['/clusters/alpha', {}, '/readyz/../api/v1/secrets', 400],
      ['/clusters/alpha', {}, '/debug/pprof/', 404],
      [`${exported.endpoint}/clusters/alpha`, {}, '/readyz/etcd', 404],
    ];
    for (const [address, options, path, code] of table) {
      const client = await gateway.client(address, options);
      t.equal((await client.request('GET', path)).status, code, `${address} ${JSON.stringify(options)} ${path}`);
    }
    t.equal((await member.request('POST', '/readyz/etcd')).status, 405);
  });
});
