// Strict tokens and aliases, on an export whose first member has an id as long as kcp's.
import t from 'tap';
import { aliasOf } from '../../views/flat/aliases.ts';
import { doctor } from '../cli/doctor/run-doctor.ts';
import { eventually } from '../support/eventually.ts';
import { bind, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { backends, startWorld } from '../support/world.ts';
import { CONFIG_MAPS, configMap, holds, refused, warningsOf } from './stage.ts';

const NAMESPACES = '/api/v1/namespaces';
const mapsIn = (namespace: string) => `${NAMESPACES}/${namespace}/configmaps`;

for (const backend of backends) {
  await t.test(`flat names on ${backend}`, async (t) => {
    const world = await startWorld(t, backend, { tenants: 1 });
    const [alpha, { home }] = [world.tenants[0]!, world];
    const id = backend === 'fleet' ? 'production-alpha' : alpha.id;
    const workspaces = backend === 'fleet' ? { alpha: { id } } : {};
    const gateway = await startGateway(t, world, { workspaces });
    const exported = await createExport(world, { claims: [{ resource: 'configmaps' }, { resource: 'namespaces' }] });
    await bind(alpha, exported);
    const path = `${exported.endpoint}/flat`;
    const lax = await gateway.client(path);
    const strict = await gateway.client(path, { strict: true, homeNamespaces: ['own'] });
    const inAlpha = mapsIn(`${id}--default`);
    await eventually(() => lax.create(inAlpha, configMap('first')));

    await t.test('a strict token stores no flat name', async (t) => {
      const body = configMap('db', {}, { url: `db.${id}--shop.svc` });
      refused(
        t,
        await strict.request('POST', inAlpha, { body }),
        422,
        new RegExp(`store the flat name "${id}--shop".*wildgate each`),
      );
      t.notOk(await holds(alpha, `${CONFIG_MAPS}/db`));

      const answer = await lax.request('POST', inAlpha, { body });
      t.match([answer.status, warningsOf(answer)], [201, /stores the prefix/], 'any other token is warned');
      const updated = await strict.replace(`${inAlpha}/db`, { ...answer.body, data: { ...body.data, port: '1' } });
      t.equal(updated.data.port, '1', 'a name that is stored already blocks no update');
      await t.rejects(strict.patch(`${inAlpha}/db`, { data: { other: `${id}--till` } }), { status: 422 });
      const longer = { data: { other: `${id}--shopping` } };
      await t.rejects(strict.patch(`${inAlpha}/db`, longer), { status: 422 }, 'one that starts like it is another');
    });

    await t.test("a token's profile translates what would be refused", async (t) => {
      const helm = await gateway.client(path, { strict: true, profile: 'helm' });
      const made = await helm.create(inAlpha, configMap('helm', {}, { url: `db.${id}--shop.svc` }));
      t.strictSame(made.data, { url: `db.${id}--shop.svc` });
      t.strictSame((await alpha.client.get(`${CONFIG_MAPS}/helm`)).data, { url: 'db.shop.svc' });
    });

    await t.test('a strict token writes to home only in its own namespaces', async (t) => {
      await home.client.create(NAMESPACES, { metadata: { name: 'own' } });
      await home.client.create(CONFIG_MAPS, configMap('kept'));
      await strict.create(mapsIn('own'), configMap('settings'));
      t.ok(await holds(home, `${mapsIn('own')}/settings`));
      for (const [method, target] of [
        ['DELETE', `${CONFIG_MAPS}/kept`],
        ['DELETE', CONFIG_MAPS],
        ['DELETE', `${NAMESPACES}/own`],
      ] as const)
        refused(t, await strict.request(method, target), 403, /the token is strict.*would change home/);
      t.ok(await holds(home, `${CONFIG_MAPS}/kept`));
      refused(t, await strict.request('DELETE', `${NAMESPACES}/own`), 403, /put <id>-- before the name/);
    });

    await t.test('a long namespace has a short name, and keeps its full one', async (t) => {
      const name = 'n'.repeat(50);
      const [short, full] = [`${aliasOf(id)}--${name}`, `${id}--${name}`];
      t.equal((await strict.create(NAMESPACES, { metadata: { name: full } })).metadata.name, full);
      t.equal((await strict.create(mapsIn(short), configMap('long'))).metadata.namespace, short);
      t.ok(await holds(alpha, `${mapsIn(name)}/long`));

      const namespacesAt = async (path: string, selector = '') =>
        (await strict.get(`${path}?fieldSelector=metadata.name=long${selector}`)).items.map(
          ({ metadata }) => metadata.namespace,
        );
      t.strictSame(await eventually(async () => (await namespacesAt('/api/v1/configmaps'))[0]), short);
      const { items } = await lax.get('/api/v1/configmaps?fieldSelector=metadata.name=long');
      t.equal(items[0].metadata.namespace, full, 'other tokens are shown the full name');
      for (const flat of [short, full]) {
        t.strictSame(await namespacesAt(mapsIn(flat)), [flat]);
        t.strictSame(await namespacesAt('/api/v1/configmaps', `,metadata.namespace=${flat}`), [flat]);
        t.equal((await strict.get(`${NAMESPACES}/${flat}`)).metadata.name, flat);
      }
    });

    await t.test('doctor names the namespace that no alias makes fit', async (t) => {
      const name = 'n'.repeat(54);
      await alpha.client.create(NAMESPACES, { metadata: { name } });
      const tooLong = await eventually(async () => {
        const { findings } = await doctor(world, path, { workspaces });
        const found = findings.filter(({ code }) => code === 'flat-name-too-long');
        return found.length > 0 && found;
      });
      t.strictSame(
        tooLong.map(({ object }) => object),
        [`Namespace ${name}`],
      );
    });
  });
}
