// Whatever people do to bindings, schemas and the gateway's own CRDs, only a plain deletion of a binding costs data.
import t, { type Test } from 'tap';
import { doctor, finds } from '../../../cli/doctor/run-doctor.ts';
import { eventually } from '../../../support/eventually.ts';
import { API_BINDINGS, API_EXPORTS, bind, bindingManifest, createExport } from '../../../support/exports.ts';
import { startGateway } from '../../../support/gateway.ts';
import { collectionOf, type Kind, pluralOf, resourceSchemaManifest } from '../../../support/kinds.ts';
import { kubectlOn } from '../../../support/kubectl.ts';
import { createWorkspaceType } from '../../../support/lifecycles.ts';
import { createWhenServed, untilObject } from '../../../support/workspace.ts';
import { startWorld } from '../../../support/world.ts';
import { conditionOf, CRDS, exists, untilGone, untilReason, untilTrue } from './rig.ts';

const SCHEMAS = '/apis/apis.kcp.io/v1alpha1/apiresourceschemas';
const CLUSTER = '/apis/core.kcp.io/v1alpha1/logicalclusters/cluster';

const world = await startWorld(t, 'fleet', { tenants: 1 });
const { home } = world;
const alpha = world.tenants[0]!;
const kubectl = await kubectlOn(t, world, world.kubeconfig);
let gateway = await startGateway(t, world);

const kindOf = (kind: string): Kind => ({ group: 'data.wildgate.dev', kind });
const crdOf = (kind: Kind) => `${CRDS}/${pluralOf(kind)}.${kind.group}`;

/** Binds alpha to a new export of one kind, and gives it objects of that kind. */
async function tenantWithData(kindName: string, count = 1) {
  const kind = kindOf(kindName);
  const exported = await createExport(world, { name: pluralOf(kind), kinds: [kind] });
  await bind(alpha, exported);
  const collection = collectionOf(kind, 'default');
  for (let index = 0; index < count; index++) {
    const object = { apiVersion: `${kind.group}/v1`, kind: kind.kind, metadata: { name: `n${index}` } };
    await createWhenServed(alpha.client, collection, { ...object, spec: { colour: 'red' } });
  }
  const object = `${collection}/n0`;
  const before = await alpha.client.get(object);
  return {
    kind,
    exported,
    object,
    binding: `${API_BINDINGS}/${exported.name}`,
    isKept: async (t: Test) => {
      t.equal((await alpha.client.get(crdOf(kind))).metadata.deletionTimestamp, undefined, 'the CRD stays');
      t.strictSame(await alpha.client.get(object), before, 'and so does the object');
    },
  };
}

async function whileNoGatewayRuns(work: () => Promise<unknown>) {
  await gateway.close();
  await work();
  gateway = await startGateway(t, world);
}

const logged = (message: RegExp) =>
  gateway.logs
    .filter(({ msg }) => message.test(String(msg)))
    .map(({ level: _level, time: _time, msg: _msg, ...fields }) => fields);

await t.test('a plain deletion deletes the data, and the log tells why and how much', async (t) => {
  const { kind, binding } = await tenantWithData('Pear', 3);
  await kubectl('--context alpha delete apibinding pears --cascade=background');
  await untilGone(alpha, binding);
  t.notOk(await exists(alpha, crdOf(kind)));
  const reason = 'APIBinding "pears" was deleted without --cascade=orphan';
  t.strictSame(logged(/deletes a CRD/), [{ workspace: 'alpha', crd: 'pears.data.wildgate.dev', objects: 3, reason }]);
});

await t.test('--cascade=orphan ends access and keeps the data, and a binding of any name takes it back', async (t) => {
  const { exported, isKept, object } = await tenantWithData('Plum');
  const provider = await gateway.client(`${exported.endpoint}/clusters/alpha`);
  let name = exported.name;
  for (const next of [exported.name, 'renamed']) {
    await eventually(() => provider.get(object));
    await kubectl(`--context alpha delete apibinding ${name} --cascade=orphan`);
    await eventually(async () => (await provider.request('GET', object)).status === 403);
    await isKept(t);

    name = next;
    await alpha.client.create(API_BINDINGS, { ...bindingManifest(exported), metadata: { name } });
    await untilTrue(alpha, `${API_BINDINGS}/${name}`, 'Ready');
  }
  t.equal((await eventually(() => provider.get(object))).spec?.colour, 'red');
});

await t.test('a binding to another export neither takes nor deletes what was left', async (t) => {
  const { kind, exported, isKept, binding } = await tenantWithData('Date');
  await kubectl('--context alpha delete apibinding dates --cascade=orphan');
  const rival = await createExport(world, { name: 'rival', kinds: [] });
  const resources = [{ group: kind.group, name: 'dates', schema: resourceSchemaManifest(kind).metadata.name }];
  await home.client.patch(`${API_EXPORTS}/rival`, { spec: { resources } });
  await alpha.client.create(API_BINDINGS, { ...bindingManifest(rival), metadata: { name: exported.name } });
  await untilReason(alpha, binding, 'Ready', 'NamingConflicts');
  await kubectl('--context alpha delete apibinding dates');
  await isKept(t);
});

await t.test(
  'the policy counts also if the garbage collector has removed its finalizer before the binder looks',
  async (t) => {
    const [orphaned, plain] = await Promise.all([tenantWithData('Fig'), tenantWithData('Lime')]);
    await whileNoGatewayRuns(async () => {
      await alpha.client.delete(`${orphaned.binding}?propagationPolicy=Orphan`);
      await alpha.client.patch(orphaned.binding, { metadata: { finalizers: ['wildgate.dev/bound-resources'] } });
      await alpha.client.delete(plain.binding);
      await alpha.client.patch(plain.binding, { metadata: { labels: { edited: 'afterwards' } } });
    });
    await Promise.all([untilGone(alpha, orphaned.binding), untilGone(alpha, plain.binding)]);
    await orphaned.isKept(t);
    t.notOk(await exists(alpha, crdOf(plain.kind)));
  },
);

await t.test('a schema that drops a field is held back until the provider says that it is meant', async (t) => {
  const { kind, exported, object, binding, isKept } = await tenantWithData('Kiwi');
  async function publish(revision: string, fields: string[]) {
    const schema = resourceSchemaManifest(kind, revision);
    const spec = { type: 'object', properties: Object.fromEntries(fields.map((name) => [name, { type: 'string' }])) };
    const versions = [{ ...schema.spec.versions[0], schema: { type: 'object', properties: { spec } } }];
    await home.client.create(SCHEMAS, { ...schema, spec: { ...schema.spec, versions } });
    const resources = [{ group: kind.group, name: 'kiwis', schema: schema.metadata.name }];
    await home.client.patch(`${API_EXPORTS}/kiwis`, { spec: { resources } });
  }
  const untilSchema = (revision: string) =>
    untilObject(alpha.client, crdOf(kind), ({ metadata }) =>
      metadata.annotations?.['wildgate.dev/schema']?.startsWith(revision),
    );
  const heldBack = async () =>
    conditionOf(await untilReason(alpha, binding, 'Ready', 'SchemaChangeHeldBack'), 'Ready')!.message!;

  await publish('typed', ['colour']);
  const message = await heldBack();
  t.equal(
    message,
    'kiwis.data.wildgate.dev keeps schema "v1.kiwis.data.wildgate.dev", because "typed.kiwis.data.wildgate.dev" ' +
      'would drop the fields spec.* and the field status. If that is meant, the provider says so in cluster home: ' +
      'kubectl annotate --overwrite apiresourceschema typed.kiwis.data.wildgate.dev wildgate.dev/may-drop-data-of=v1.kiwis.data.wildgate.dev',
  );
  await kubectl(`--context home ${message.split(': kubectl ')[1]}`);
  await untilSchema('typed');
  await publish('wider', ['colour', 'size']);
  await untilSchema('wider');
  await untilTrue(alpha, binding, 'Ready');

  await publish('renamed', ['color', 'size']);
  const command =
    'kubectl annotate --overwrite apiresourceschema renamed.kiwis.data.wildgate.dev wildgate.dev/may-drop-data-of=wider.kiwis.data.wildgate.dev';
  t.equal(
    await heldBack(),
    'kiwis.data.wildgate.dev keeps schema "wider.kiwis.data.wildgate.dev", because "renamed.kiwis.data.wildgate.dev" would drop ' +
      `the field spec.colour. If that is meant, the provider says so in cluster home: ${command}`,
  );
  await isKept(t);
  const provider = await gateway.client(`${exported.endpoint}/clusters/alpha`);
  t.same((await provider.patch(object, { spec: { size: 'L' } })).spec, { colour: 'red', size: 'L' }, 'writes keep it');
  const { findings } = await finds(t, () => doctor(world, exported.endpoint), [
    'schema-drops-data in alpha: APIExport kiwis, resource kiwis.data.wildgate.dev',
    'binding-not-ready in alpha: APIBinding kiwis',
  ]);
  t.equal(
    findings[0]?.cause,
    'Schema renamed.kiwis.data.wildgate.dev would drop the field spec.colour, so this cluster keeps wider.kiwis.data.wildgate.dev.',
  );
  t.equal(findings[0]?.snippet, command);

  await kubectl(command.replace('kubectl', '--context home'));
  await untilSchema('renamed');
  await untilTrue(alpha, binding, 'Ready');
  await finds(t, () => doctor(world, exported.endpoint), []);
});

await t.test(
  "deleting the gateway's own CRDs, in home and in the tenant, deletes no data and runs no terminator",
  async (t) => {
    const { exported, isKept } = await tenantWithData('Yam');
    const type = await createWorkspaceType(world, { name: 'tenant', initializer: false, terminator: true });
    await world.createTyped(type);
    await untilObject(alpha.client, CLUSTER, ({ metadata }) => metadata.finalizers?.length);
    const terminator = await gateway.client(`/services/terminatingworkspaces/${type.id}/clusters/*`);
    const waiting = await terminator.watch('/apis/core.kcp.io/v1alpha1/logicalclusters');
    t.teardown(() => waiting.close());

    await kubectl('--context alpha delete crd -l wildgate.dev/crd=fleet');
    await isKept(t);
    t.same(
      logged(/lets a binding go/).find(({ binding }) => binding === 'yams'),
      {
        workspace: 'alpha',
        binding: 'yams',
        crds: ['yams.data.wildgate.dev'],
        reason: 'the CRD of APIBindings was deleted',
      },
    );
    await bind(alpha, exported);

    const manifest = {
      apiVersion: 'core.kcp.io/v1alpha1',
      kind: 'LogicalCluster',
      metadata: { name: 'cluster' },
      spec: { terminators: [type.id] },
    };
    const { metadata } = await createWhenServed(alpha.client, CLUSTER.replace(/\/cluster$/, ''), manifest);
    await untilObject(alpha.client, CLUSTER, ({ metadata }) => metadata.finalizers?.length);
    await alpha.client.delete(CLUSTER);
    t.equal(
      (await waiting.next()).object.metadata.uid,
      metadata.uid,
      'the first that a terminator sees is a real deletion',
    );
    await alpha.client.patch(`${CLUSTER}/status`, { status: { terminators: null } });

    await kubectl('--context home delete crd -l wildgate.dev/crd=fleet');
    await untilReason(alpha, `${API_BINDINGS}/yams`, 'Ready', 'APIExportNotFound');
    await isKept(t);
  },
);

await t.test('bindings that outlive a CRD which was removed by force cost no data either', async (t) => {
  const { isKept, binding } = await tenantWithData('Nut');
  const crd = `${CRDS}/apibindings.apis.kcp.io`;
  await whileNoGatewayRuns(async () => {
    await alpha.client.delete(crd);
    await untilObject(alpha.client, binding, ({ metadata }) => metadata.deletionTimestamp);
    await alpha.client.patch(crd, { metadata: { finalizers: null } });
    await untilGone(alpha, crd);
  });
  await eventually(() => logged(/lets a binding go/).some(({ binding }) => binding === 'nuts'));
  await untilGone(alpha, binding);
  await isKept(t);
});

await t.test('uninstalling as docs/fleet.md says leaves the data, and nothing else', async (t) => {
  const { isKept } = await tenantWithData('Pea');
  await gateway.close();
  for (const name of (await kubectl('--context alpha get apibindings,logicalclusters -o name')).trim().split('\n'))
    await kubectl(`--context alpha patch ${name} --type merge -p {"metadata":{"finalizers":null}}`);
  await kubectl('--context alpha delete crd -l wildgate.dev/crd=fleet');
  await isKept(t);
  t.notMatch(await kubectl('--context alpha get crd -o name'), /kcp\.io/);
});
