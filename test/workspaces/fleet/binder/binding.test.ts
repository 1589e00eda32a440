import t from 'tap';
import { eventually } from '../../../support/eventually.ts';
import { API_BINDINGS, API_EXPORTS, bind, bindingManifest, createExport } from '../../../support/exports.ts';
import {
  collectionOf,
  createCrd,
  type Kind,
  pluralOf,
  resourceSchemaManifest,
  untilServed,
} from '../../../support/kinds.ts';
import type { KubeObject } from '../../../support/objects.ts';
import { allow, FLEET_MEMBERS } from '../../../support/rbac.ts';
import { createWhenServed, untilObject, type Workspace } from '../../../support/workspace.ts';
import { startWorld } from '../../../support/world.ts';
import {
  conditionOf,
  CRDS,
  exists,
  EXTERNAL_URL,
  startBinder,
  untilGone,
  untilReason,
  untilTrue,
  upstreamOf,
} from './rig.ts';

const SCHEMAS = '/apis/apis.kcp.io/v1alpha1/apiresourceschemas';
const SLICES = '/apis/apis.kcp.io/v1alpha1/apiexportendpointslices';
const ROLE_BINDINGS = '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings';

const world = await startWorld(t, 'fleet', { tenants: 1 });
const { home } = world;
const alpha = world.tenants[0]!;
const upstreams = await Promise.all([upstreamOf(home), upstreamOf(alpha)]);
startBinder(t, upstreams, { recheckMs: 500 });

const kindOf = (kind: string, more?: Partial<Kind>): Kind => ({ group: 'example.wildgate.dev', kind, ...more });
const crdOf = (kind: Kind) => `${CRDS}/${pluralOf(kind)}.${kind.group}`;
const exportOf = (name: string, ...kinds: Kind[]) => createExport(world, { name, kinds });
const entryOf = (kind: Kind, revision = 'v1') => ({
  group: kind.group,
  name: pluralOf(kind),
  schema: resourceSchemaManifest(kind, revision).metadata.name,
});
const setResources = (name: string, resources: object[]) =>
  home.client.patch(`${API_EXPORTS}/${name}`, { spec: { resources } });
const boundOf = ({ status }: KubeObject) =>
  ((status?.boundResources ?? []) as { resource: string }[]).map(({ resource }) => resource);
const bindRule = (name: string) => ({
  apiGroups: ['apis.kcp.io'],
  resources: ['apiexports'],
  resourceNames: [name],
  verbs: ['bind'],
});

async function createBinding(tenant: Workspace, name: string, reference: { path?: string; name: string }) {
  const binding = { apiVersion: 'apis.kcp.io/v1alpha2', kind: 'APIBinding', metadata: { name } };
  await createWhenServed(tenant.client, API_BINDINGS, { ...binding, spec: { reference: { export: reference } } });
  return `${API_BINDINGS}/${name}`;
}

async function createObject(kind: Kind, metadata: object = {}) {
  const object = { apiVersion: `${kind.group}/v1`, kind: kind.kind, metadata: { name: 'one', ...metadata } };
  await alpha.client.create(collectionOf(kind, 'default'), object);
  return `${collectionOf(kind, 'default')}/one`;
}

await t.test('a binding gets the schemas as CRDs, and a status that tells resources and claims', async (t) => {
  const claims = [{ resource: 'configmaps', verbs: ['get'] }, { resource: 'secrets' }];
  const exported = await createExport(world, { name: 'ferns', kinds: [kindOf('Fern')], claims });
  const answers = [claims[0]!, { resource: 'secrets', state: 'Rejected' as const }, { resource: 'pods' }];
  const binding = await bind(alpha, exported, { claims: answers });
  const schema = await home.client.get(`${SCHEMAS}/v1.ferns.example.wildgate.dev`);
  const { status } = await untilTrue(home, `${API_EXPORTS}/ferns`, 'Ready');

  t.equal(binding.status?.apiExportClusterName, 'home');
  t.strictSame(binding.status?.boundResources, [
    {
      group: 'example.wildgate.dev',
      resource: 'ferns',
      schema: { name: schema.metadata.name, UID: schema.metadata.uid, identityHash: status?.identityHash },
      storageVersions: ['v1'],
    },
  ]);
  t.hasStrict(binding.status?.exportPermissionClaims, claims);
  t.strictSame(binding.status?.appliedPermissionClaims, [
    { group: '', resource: 'configmaps', identityHash: '', verbs: ['get'], selector: { matchAll: true } },
  ]);
  t.equal(conditionOf(binding, 'Ready')?.status, 'True');
  t.hasStrict(conditionOf(binding, 'PermissionClaimsValid'), {
    status: 'False',
    message: 'The export does not claim pods, so accepting it grants nothing. Remove it from spec.permissionClaims.',
  });
});

await t.test("a binding's reference and every depth of a schema's spec cannot change", async (t) => {
  await bind(alpha, await exportOf('oaks', kindOf('Oak')));
  const schema = `${SCHEMAS}/v1.oaks.example.wildgate.dev`;
  const deep = [{ op: 'add', path: '/spec/versions/0/schema/properties/extra', value: { type: 'string' } }];

  await t.rejects(
    alpha.client.patch(`${API_BINDINGS}/oaks`, { spec: { reference: { export: { name: 'x' } } } }),
    /cannot change/,
  );
  await t.rejects(home.client.patch(schema, { spec: { scope: 'Cluster' } }), /cannot change/);
  await t.rejects(home.client.patch(schema, deep), /cannot change/);
  await t.resolves(home.client.patch(schema, { metadata: { labels: { still: 'editable' } } }));
});

await t.test('a binding waits for its export, then for the right, then for the schema, and says so', async (t) => {
  const elm = kindOf('Elm');
  const path = await createBinding(alpha, 'elms', { path: 'home', name: 'elms' });
  const waitsWith = async (reason: string, message: string) =>
    t.equal(conditionOf(await untilReason(alpha, path, 'Ready', reason), 'Ready')?.message, message);
  await waitsWith('APIExportNotFound', 'Cluster home has no APIExport "elms". Create it there, or refer to another.');

  const manifest = { apiVersion: 'apis.kcp.io/v1alpha2', kind: 'APIExport', metadata: { name: 'elms' } };
  await createWhenServed(home.client, API_EXPORTS, { ...manifest, spec: { resources: [entryOf(elm)] } });
  await waitsWith(
    'Forbidden',
    'This cluster may not bind APIExport "elms". In cluster home, give user wildgate:workspace:alpha or group wildgate:workspaces the verb bind on apiexports.apis.kcp.io of that name.',
  );

  await allow(home, 'bind-elms', { kind: 'User', name: 'wildgate:workspace:alpha' }, [bindRule('elms')]);
  await waitsWith(
    'APIResourceSchemaNotFound',
    'There is no APIResourceSchema "v1.elms.example.wildgate.dev" in cluster home. Create it, or name another in the export.',
  );
  await untilReason(home, `${API_EXPORTS}/elms`, 'Ready', 'APIResourceSchemaNotFound');

  await home.client.create(SCHEMAS, resourceSchemaManifest(elm));
  t.equal((await untilTrue(alpha, path, 'Ready')).status?.phase, 'Bound');
});

await t.test('any cluster can export, and an empty path means the cluster of the binding', async (t) => {
  await createExport({ ...world, home: alpha }, { name: 'ivies', kinds: [kindOf('Ivy')] });
  const own = await createBinding(alpha, 'ivies', { name: 'ivies' });
  const other = await createBinding(home, 'ivies', { path: 'alpha', name: 'ivies' });
  const nowhere = await createBinding(home, 'nowhere', { path: 'omega', name: 'ivies' });

  t.equal((await untilTrue(alpha, own, 'Ready')).status?.apiExportClusterName, 'alpha');
  t.equal((await untilTrue(home, other, 'Ready')).status?.apiExportClusterName, 'alpha');
  t.equal(
    conditionOf(await untilReason(home, nowhere, 'Ready', 'APIExportNotFound'), 'Ready')?.message,
    'The fleet has no cluster "omega". Refer to the APIExport by the id of the cluster that holds it.',
  );
});

await t.test(
  'losing the right or the export ends the grant, whatever the status says, and keeps the data',
  async (t) => {
    const ash = kindOf('Ash');
    const { status: granted } = await bind(alpha, await exportOf('ashes', ash));
    const object = await createObject(ash);
    const path = `${API_BINDINGS}/ashes`;

    await home.client.delete(`${ROLE_BINDINGS}/bind-ashes`);
    t.same(boundOf(await untilReason(alpha, path, 'Ready', 'Forbidden')), []);
    await alpha.client.patch(`${path}/status`, { status: granted });
    const corrected = await untilReason(alpha, path, 'Ready', 'Forbidden');
    t.same(
      [corrected.status?.phase, corrected.status?.apiExportClusterName, boundOf(corrected)],
      ['Binding', undefined, []],
    );

    await allow(home, 'bind-ashes', FLEET_MEMBERS, [bindRule('ashes')]);
    t.same(boundOf(await untilTrue(alpha, path, 'Ready')), ['ashs']);
    await home.client.delete(`${API_EXPORTS}/ashes`);
    t.same(boundOf(await untilReason(alpha, path, 'Ready', 'APIExportNotFound')), []);
    t.ok(await exists(alpha, object));

    await alpha.client.delete(path);
    await untilGone(alpha, path);
    t.notOk(await exists(alpha, crdOf(ash)), 'the binding still cleans up without its export');
  },
);

await t.test("a tenant's own CRD is a conflict, and is neither changed nor deleted", async (t) => {
  const [yew, fir] = [kindOf('Yew'), kindOf('Fir')];
  await createCrd(alpha, yew);
  const before = await alpha.client.get(crdOf(yew));
  await createWhenServed(alpha.client, API_BINDINGS, bindingManifest(await exportOf('yews', yew, fir)));
  const path = `${API_BINDINGS}/yews`;

  const binding = await untilObject(alpha.client, path, (binding) => boundOf(binding).length > 0);
  t.same([binding.status?.phase, boundOf(binding)], ['Binding', ['firs']]);
  t.match(conditionOf(binding, 'BindingUpToDate'), { reason: 'NamingConflicts', message: /of its own named yews/ });
  await alpha.client.delete(path);
  await untilGone(alpha, path);
  t.same(await alpha.client.get(crdOf(yew)), before);
});

await t.test("another binding's resource is a conflict until that binding goes", async (t) => {
  await bind(alpha, await exportOf('pines', kindOf('Pine')));
  const second = await createBinding(alpha, 'pines-again', { path: 'home', name: 'pines' });
  const blocked = await untilReason(alpha, second, 'Ready', 'NamingConflicts');
  t.match(conditionOf(blocked, 'Ready')?.message, /belongs to APIBinding "pines"/);
  t.same(boundOf(blocked), []);

  await alpha.client.delete(`${API_BINDINGS}/pines`);
  t.same(boundOf(await untilTrue(alpha, second, 'Ready')), ['pines']);
});

await t.test('an export cannot pass a built-in or fleet resource off as its own', async (t) => {
  const role = kindOf('ClusterRole', { group: 'rbac.authorization.k8s.io', scope: 'Cluster' });
  const kinds = [role, kindOf('WorkspaceType', { group: 'tenancy.kcp.io' })];
  await exportOf('impostors', ...kinds);
  const mislabelled = { group: '', name: 'secrets', schema: entryOf(role).schema };
  await setResources('impostors', [...kinds.map((kind) => entryOf(kind)), mislabelled]);
  const path = await createBinding(alpha, 'impostors', { path: 'home', name: 'impostors' });

  const message = /already serves clusterroles.*workspacetypes.*does not define secrets/;
  const binding = await untilObject(alpha.client, path, (binding) =>
    message.test(conditionOf(binding, 'Ready')?.message ?? ''),
  );
  t.same(boundOf(binding), []);
  t.notOk(await exists(alpha, crdOf(role)));
});

await t.test('a short name that is taken is a conflict, and the resource is not listed', async (t) => {
  const [first, second] = [
    kindOf('Alder', { group: 'short.wildgate.dev' }),
    kindOf('Aspen', { group: 'short.wildgate.dev' }),
  ];
  await createCrd(alpha, first);
  await exportOf('aspens');
  const schema = resourceSchemaManifest(second);
  await home.client.create(SCHEMAS, {
    ...schema,
    spec: { ...schema.spec, names: { ...schema.spec.names, shortNames: ['alder'] } },
  });
  await setResources('aspens', [entryOf(second)]);
  const path = await createBinding(alpha, 'aspens', { path: 'home', name: 'aspens' });

  t.same(boundOf(await untilReason(alpha, path, 'Ready', 'NamingConflicts')), []);
  await alpha.client.delete(path);
  await untilGone(alpha, path);
  t.notOk(await exists(alpha, crdOf(second)));
});

await t.test('a changed export changes the CRDs, and never costs the tenant its data', async (t) => {
  const [rose, lily] = [kindOf('Rose'), kindOf('Lily')];
  await bind(alpha, await exportOf('flowers', rose, lily));
  const [, aLily] = await Promise.all([createObject(rose), createObject(lily)]);
  const path = `${API_BINDINGS}/flowers`;

  const roseV2 = { ...rose, versions: ['v2'] };
  await home.client.create(SCHEMAS, resourceSchemaManifest(roseV2, 'v2'));
  await setResources('flowers', [entryOf(rose, 'v2')]);
  const held = await untilReason(alpha, path, 'BindingUpToDate', 'SchemaChangeHeldBack');
  t.match(conditionOf(held, 'BindingUpToDate')?.message, 'would drop the stored version v1.');
  const annotations = { 'wildgate.dev/may-drop-data-of': entryOf(rose).schema };
  await home.client.patch(`${SCHEMAS}/${entryOf(rose, 'v2').schema}`, { metadata: { annotations } });
  await untilServed(alpha, roseV2);
  t.ok(await exists(alpha, `${collectionOf(roseV2, 'default')}/one`), 'an object of the retired version is served');
  const binding = await untilObject(alpha.client, path, (binding) => boundOf(binding).length === 1);
  t.hasStrict(binding.status?.boundResources, [{ resource: 'roses', storageVersions: ['v1', 'v2'] }]);
  t.ok(await exists(alpha, aLily), 'a dropped resource keeps its objects');

  await home.client.create(SCHEMAS, resourceSchemaManifest({ ...roseV2, scope: 'Cluster' }, 'v3'));
  await setResources('flowers', [entryOf(rose, 'v3')]);
  const refused = await untilReason(alpha, path, 'BindingUpToDate', 'APIResourceSchemaInvalid');
  t.match(conditionOf(refused, 'BindingUpToDate')?.message, /spec\.scope.*immutable/);
  t.match(refused.status, { phase: 'Bound', boundResources: [{ schema: { name: /^v2\./ } }] });

  await alpha.client.delete(path);
  await untilGone(alpha, path);
  t.notOk(await exists(alpha, crdOf(lily)), 'the dropped resource goes with the binding');
});

await t.test("a deleted binding stays bound until its objects' finalizers have run", async (t) => {
  const moss = kindOf('Moss');
  await bind(alpha, await exportOf('mosses', moss));
  const object = await createObject(moss, { finalizers: ['example.wildgate.dev/clean-up'] });
  const path = `${API_BINDINGS}/mosses`;

  await alpha.client.delete(path);
  await untilObject(alpha.client, object, ({ metadata }) => metadata.deletionTimestamp);
  const waiting = await untilReason(alpha, path, 'BindingResourceDeleteSuccess', 'ResourcesRemaining');
  t.same([waiting.status?.phase, boundOf(waiting)], ['Bound', ['mosss']]);

  await alpha.client.patch(object, { metadata: { finalizers: null } });
  await untilGone(alpha, path);
  t.notOk(await exists(alpha, crdOf(moss)));
});

await t.test('a refused schema is tried again, without rewriting the status', async (t) => {
  const weed = kindOf('Weed');
  const schema = resourceSchemaManifest(weed);
  const properties = Object.fromEntries(['a', 'b', 'c', 'd', 'e'].map((name) => [name, { type: 'nonsense' }]));
  const versions = [{ ...schema.spec.versions[0], schema: { type: 'object', properties } }];
  await home.client.create(SCHEMAS, { ...schema, spec: { ...schema.spec, versions } });
  await exportOf('weeds');
  await setResources('weeds', [entryOf(weed)]);
  const path = await createBinding(alpha, 'weeds', { path: 'home', name: 'weeds' });
  const refused = await untilReason(alpha, path, 'Ready', 'APIResourceSchemaInvalid');
  t.match(conditionOf(refused, 'Ready')?.message, /refuses schema "v1\.weeds.*nonsense/);

  const tries = () => upstreams[1].server.requests.filter((request) => request.startsWith(`POST ${CRDS}`)).length;
  const enough = tries() + 4;
  await eventually(() => tries() >= enough);
  t.same(await alpha.client.get(path), refused);
  await alpha.client.delete(path);
  await untilGone(alpha, path);
});

await t.test('a bound CRD that is deleted comes back', async (t) => {
  const reed = kindOf('Reed');
  await bind(alpha, await exportOf('reeds', reed));
  const deleted = await alpha.client.delete(crdOf(reed));
  await untilObject(alpha.client, crdOf(reed), ({ metadata }) => metadata.uid !== deleted.metadata.uid);
  await untilServed(alpha, reed);
  t.same(boundOf(await untilTrue(alpha, `${API_BINDINGS}/reeds`, 'Ready')), ['reeds']);
});

await t.test('an export has an endpoint slice of its name for as long as it exists', async (t) => {
  await exportOf('vines');
  const slice = await untilTrue(home, `${SLICES}/vines`, 'EndpointURLsReady');
  t.same(slice.status?.endpoints, [{ url: `${EXTERNAL_URL}/services/apiexport/home/vines` }]);
  const spec = { export: { path: 'home', name: 'vines' } };
  await createWhenServed(alpha.client, SLICES, {
    apiVersion: slice.apiVersion,
    kind: slice.kind,
    metadata: { name: 'mine' },
    spec,
  });
  t.same((await untilTrue(alpha, `${SLICES}/mine`, 'EndpointURLsReady')).status?.endpoints, slice.status?.endpoints);

  await home.client.delete(`${API_EXPORTS}/vines`);
  await untilGone(home, `${SLICES}/vines`);
  const stays = await untilReason(alpha, `${SLICES}/mine`, 'APIExportValid', 'APIExportNotFound');
  t.equal(stays.status?.endpoints, undefined);
});

await t.test('at rest, rechecks ask for rights and write nothing', async (t) => {
  await bind(alpha, await exportOf('sages', kindOf('Sage')));
  const reviews = () =>
    upstreams[0].server.requests.filter((request) => request.includes('subjectaccessreviews')).length;
  const writes = () =>
    upstreams.flatMap(({ server }) => server.requests).filter((request) => !/^GET |reviews|leases/.test(request));
  const rechecks = async () => {
    const enough = reviews() + 20;
    await eventually(() => reviews() >= enough);
  };
  await rechecks();
  const before = writes();
  await rechecks();
  t.same(writes(), before);
});
