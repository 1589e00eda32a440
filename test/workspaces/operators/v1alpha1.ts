/** Exports and bindings as most published manifests have them. */
import type { Test } from 'tap';
import { API_BINDINGS, API_EXPORTS } from '../../support/exports.ts';
import type { TestGateway } from '../../support/gateway.ts';
import { collectionOf, resourceSchemaManifest, untilServed } from '../../support/kinds.ts';
import { allow, FLEET_MEMBERS } from '../../support/rbac.ts';
import { createWhenServed, untilObject } from '../../support/workspace.ts';
import type { World } from '../../support/world.ts';
import { conditionOf, untilReason } from '../fleet/binder/rig.ts';
import { ALL_MAPS, configMap, keysIn, listed, statusOf, untilKeys, untilStatus } from '../tenants.ts';

const GROUP = '/apis/apis.kcp.io/v1alpha1';
const ferns = { group: 'old.wildgate.dev', kind: 'Fern' };
const mapsIn = (namespace: string) => `/api/v1/namespaces/${namespace}/configmaps`;
const manifest = (kind: string, spec: object, name = 'ferns') => ({
  apiVersion: 'apis.kcp.io/v1alpha1',
  kind,
  metadata: { name },
  spec,
});

export async function v1alpha1Manifests(t: Test, { home, tenants }: World, gateway: TestGateway) {
  const tenant = tenants[0]!;
  const bind = { apiGroups: ['apis.kcp.io'], resources: ['apiexports'], resourceNames: ['ferns'], verbs: ['bind'] };
  await allow(home, 'bind-ferns', FLEET_MEMBERS, [bind]);
  const schema = (await createWhenServed(home.client, `${GROUP}/apiresourceschemas`, resourceSchemaManifest(ferns)))
    .metadata.name;
  const core = { group: '', identityHash: '' };
  const exportSpec = {
    latestResourceSchemas: [schema],
    permissionClaims: [
      { ...core, resource: 'serviceaccounts', all: true },
      { ...core, resource: 'secrets', all: true },
      { ...core, resource: 'configmaps', resourceSelector: [{ namespace: 'garden' }, { name: 'anywhere' }] },
    ],
  };
  const bindingSpec = {
    reference: { export: { path: home.id, name: 'ferns' } },
    permissionClaims: [
      { ...core, resource: 'serviceaccounts', all: true, state: 'Accepted' },
      { ...core, resource: 'secrets', all: true, state: 'Rejected' },
      {
        ...core,
        resource: 'configmaps',
        resourceSelector: [{ name: 'both' }, { namespace: 'shed' }],
        state: 'Accepted',
      },
    ],
  };
  await createWhenServed(home.client, `${GROUP}/apiexports`, manifest('APIExport', exportSpec));
  await createWhenServed(tenant.client, `${GROUP}/apibindings`, manifest('APIBinding', bindingSpec));
  await untilObject(tenant.client, `${GROUP}/apibindings/ferns`, ({ status }) => status?.phase === 'Bound');
  await untilServed(tenant, ferns);
  for (const [{ client }, path, spec] of [
    [home, `${API_EXPORTS}/ferns`, exportSpec],
    [tenant, `${API_BINDINGS}/ferns`, bindingSpec],
  ] as const) {
    const written = await client.patch(path, { metadata: { labels: { written: 'as-v1alpha2' } } });
    t.strictSame(written.spec, spec, 'writes in the other version, the binder’s too, lose nothing');
  }

  const names = ['both', 'anywhere', 'other'];
  for (const name of ['garden', 'shed']) {
    await tenant.client.create('/api/v1/namespaces', { metadata: { name } });
    for (const each of names) await tenant.client.create(mapsIn(name), configMap(each));
  }
  const member = await gateway.client(`/services/apiexport/${home.id}/ferns/clusters/${tenant.id}`);
  await untilStatus(member, collectionOf(ferns), 200);
  t.equal(await statusOf(member, '/api/v1/serviceaccounts'), 200, 'all: true grants the resource');
  t.equal(await statusOf(member, '/api/v1/secrets'), 403, 'unless it is rejected');
  const reads = ['garden', 'shed'].flatMap((namespace) => names.map((name) => `${mapsIn(namespace)}/${name}`));
  const statuses = await Promise.all(reads.map((path) => statusOf(member, path)));
  t.strictSame(statuses, [200, 403, 403, 403, 200, 403], 'an object must be in the resourceSelector of both');
  t.strictSame(await listed(member, ALL_MAPS), keysIn(tenant, 'anywhere', 'both'));
  t.equal((await member.request('POST', mapsIn('garden'), { body: configMap('new') })).status, 403);

  const answer = { resource: 'configmaps', verbs: ['list'], selector: { matchAll: true }, state: 'Accepted' };
  await tenant.client.patch(`${API_BINDINGS}/ferns`, { spec: { permissionClaims: [answer] } });
  await untilKeys(() => listed(member, ALL_MAPS), keysIn(tenant, 'anywhere', 'anywhere', 'both', 'other'));
  t.equal(await statusOf(member, reads[0]!), 403, 'a v1alpha2 answer limits a v1alpha1 claim');
  await tenant.client.replace(`${GROUP}/apibindings/ferns`, await tenant.client.get(`${GROUP}/apibindings/ferns`));
  t.hasStrict((await tenant.client.get(`${API_BINDINGS}/ferns`)).spec, { permissionClaims: [answer] }, 'and stays so');

  const refusals: [object, RegExp][] = [
    [{ permissionClaims: [{ resource: 'pods' }] }, /a claim needs verbs or, as in v1alpha1, either all: true or/],
    [{ permissionClaims: [{ resource: 'pods', all: false }] }, /a claim needs verbs/],
    [{ permissionClaims: [{ resource: 'pods', all: true, resourceSelector: [{ name: 'a' }] }] }, /either all/],
    [{ permissionClaims: [{ resource: 'pods', resourceSelector: [{}] }] }, /at least 1 properties/],
    [{ latestResourceSchemas: ['ferns'] }, /latestResourceSchemas\[0\]/],
    [{ latestResourceSchemas: [schema], resources: [] }, /but not both/],
  ];
  for (const [spec, message] of refusals)
    await t.rejects(home.client.create(`${GROUP}/apiexports`, manifest('APIExport', spec, 'bad')), message);

  const second = schema.replace('v1.', 'v2.');
  await home.client.patch(`${GROUP}/apiexports/ferns`, { spec: { latestResourceSchemas: [schema, second] } });
  const ambiguous = await untilReason(home, `${API_EXPORTS}/ferns`, 'Ready', 'APIResourceSchemaInvalid');
  t.match(conditionOf(ambiguous, 'Ready')?.message, `"${second}" is not exported`);
}
