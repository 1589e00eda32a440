import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import t, { type Test } from 'tap';
import { createAuthority } from '../../../server/certificates.ts';
import { accountToken, rule, underRbac, writeContexts } from '../../auth/accounts.ts';
import { serveHttps } from '../../auth/https.ts';
import { Client } from '../../support/client.ts';
import { API_BINDINGS, bind, createExport } from '../../support/exports.ts';
import { startGateway } from '../../support/gateway.ts';
import { allow } from '../../support/rbac.ts';
import { scratchFolder } from '../../support/scratch.ts';
import { backends, startWorld } from '../../support/world.ts';
import { ALL_MAPS, configMap, keysIn, listed, MAPS, statusOf, untilKeys, untilStatus } from '../tenants.ts';

const ENDPOINT = '/services/apiexport/provider/widgets';

/** Just enough of a kcp to have one export, whose endpoint slice names `url`. A real one would put it right. */
const kcpNaming =
  (url: () => string): RequestListener =>
  (request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? '', 'https://127.0.0.1');
    const metadata = { name: 'widgets', resourceVersion: '1', annotations: { 'kcp.io/cluster': 'provider' } };
    const bindings = { name: 'apibindings', kind: 'APIBinding', namespaced: false, verbs: ['list'] };
    const version = { groupVersion: 'apis.kcp.io/v1alpha2', version: 'v1alpha2' };
    const answers: Record<string, object> = {
      apis: { groups: [{ name: 'apis.kcp.io', versions: [version] }] },
      v1alpha2: { ...version, resources: [bindings] },
      apiexports: { items: [{ metadata }] },
      apiexportendpointslices: {
        items: [{ metadata, spec: { export: { name: 'widgets' } }, status: { endpoints: [{ url: url() }] } }],
      },
    };
    response.writeHead(200, { 'content-type': 'application/json' });
    if (searchParams.has('watch')) response.flushHeaders();
    else response.end(JSON.stringify({ metadata, items: [], ...answers[pathname.split('/').at(-1) ?? ''] }));
  };

await t.test("a URL in kcp's status gets credentials only if it is this export's, under kcp's CA", async (t) => {
  const dir = await scratchFolder(t);
  const authority = await createAuthority('kcp');
  let named = '';
  const script = kcpNaming(() => named);
  const [front, shard, foreign] = await Promise.all([
    serveHttps(t, script, authority),
    serveHttps(t, script, authority),
    serveHttps(t, script),
  ]);
  const plain = createServer(script);
  let plainConnections = 0;
  await once(plain.on('connection', () => plainConnections++).listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => void plain.close());
  const kubeconfig = await writeContexts(join(dir, 'kubeconfig'), {
    front: { url: `${front.url}/clusters/provider`, ca: front.ca, token: 'for-front' },
    shards: { url: shard.url, ca: front.ca, token: 'for-shards' },
  });
  async function statusWith(t: Test, url: string) {
    named = url;
    const gateway = await startGateway(t, { backend: 'kcp', kubeconfig, dir }, { shardContext: 'shards' });
    const status = await statusOf(await gateway.client(ENDPOINT), API_BINDINGS);
    await gateway.close();
    return status;
  }

  const untrusted = {
    'plain HTTP': `http://127.0.0.1:${(plain.address() as AddressInfo).port}${ENDPOINT}`,
    "another CA's": foreign.url + ENDPOINT,
    "another export's": `${shard.url}/services/apiexport/victim/widgets`,
    'below a workspace': `${shard.url}/clusters/victim${ENDPOINT}`,
    'below a workspace, escaped': `${shard.url}/%63lusters/victim${ENDPOINT}`,
    'no URL': 'nonsense',
  };
  for (const [which, url] of Object.entries(untrusted)) t.equal(await statusWith(t, url), 503, which);
  t.same([plainConnections, foreign.requests, shard.requests], [0, [], []]);

  t.equal(await statusWith(t, shard.url + ENDPOINT), 200);
  const tokensAt = ({ requests }: typeof front) => [...new Set(requests.map(({ headers }) => headers.authorization))];
  t.same([tokensAt(front), tokensAt(shard)], [['Bearer for-front'], ['Bearer for-shards']]);
});

await t.test(
  'shards are reached by id, with credentials of their own',
  { skip: !backends.includes('kcp') },
  async (t) => {
    const world = await underRbac(await startWorld(t, 'kcp'), {});
    const { home, tenants, dir } = world;
    const account = (namespace: string, name: string) => ({ kind: 'ServiceAccount', namespace, name }) as const;
    const definitions = rule('apis.kcp.io', 'apiexports apiresourceschemas apiexportendpointslices', 'list watch');
    await allow(home, 'front', account('wildgate', 'wildgate'), [definitions]);
    await allow(home, 'shards', account('default', 'shards'), [rule('apis.kcp.io', 'apiexports/content')]);
    const exported = await createExport(world, { kinds: [], claims: [{ resource: 'configmaps' }] });
    for (const tenant of tenants) {
      await bind(tenant, exported);
      await tenant.client.create(MAPS, configMap('map'));
    }
    const front = { ...Client.fromKubeconfig(world.kubeconfig).target, url: home.client.target.url };
    const shards = { ...front, token: await accountToken(home, 'shards') };
    const kubeconfig = await writeContexts(join(dir, 'two.kubeconfig'), { front, shards });
    const clientWith = async (shardContext?: string) =>
      (await startGateway(t, { ...world, kubeconfig }, { shardContext })).client(
        `/services/apiexport/${home.path}/widgets`,
      );

    const client = await clientWith('shards');
    const all = tenants.flatMap((tenant) => keysIn(tenant, 'map'));
    t.ok(await untilKeys(() => listed(client, ALL_MAPS), all));
    for (const { path } of tenants) t.equal(await statusOf(client, `/clusters/${path}${MAPS}/map`), 200);
    t.ok(await untilStatus(await clientWith(), ALL_MAPS, 503), "the front-proxy's credentials give no short list");
  },
);
