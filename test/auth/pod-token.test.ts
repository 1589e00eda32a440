import t from 'tap';
import { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { bind, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { allow } from '../support/rbac.ts';
import type { Workspace } from '../support/workspace.ts';
import { backends, startWorld } from '../support/world.ts';
import { rule } from './accounts.ts';

const ACCOUNT = { kind: 'ServiceAccount', namespace: 'default', name: 'operator' };
const mapsIn = (namespace: string) => `/api/v1/namespaces/${namespace}/configmaps`;

for (const backend of backends) {
  await t.test(`a Pod's token on ${backend}`, async (t) => {
    const world = await startWorld(t, backend, { tenants: 1 });
    const { home } = world;
    const alpha = world.tenants[0]!;
    const gateway = await startGateway(t, world);
    const exported = await createExport(world, { kinds: [], claims: [{ resource: 'configmaps' }] });
    await bind(alpha, exported);
    const { ca } = (await gateway.client('/')).target;

    async function podIn({ client }: Workspace): Promise<Client> {
      const path = '/api/v1/namespaces/default/serviceaccounts/operator';
      await client.apply(path, { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: ACCOUNT.name } });
      const { status } = await client.create(`${path}/token`, {
        spec: { audiences: [`wildgate:${exported.endpoint}/flat`] },
      });
      const pod = new Client({ url: gateway.url, ca, token: String(status.token) });
      t.teardown(() => pod.close());
      return pod;
    }
    await allow(home, 'operator', ACCOUNT, [
      rule('apis.kcp.io', 'apiexports/content', 'get discover'),
      rule('', 'configmaps'),
    ]);

    await t.test("a tenant's account of the operator's name is nobody", async (t) => {
      t.equal((await (await podIn(alpha)).request('GET', '/api')).status, 401);
    });
    if (backend !== 'fleet') return;

    await t.test('a verb that the account has only in home reaches no tenant', async (t) => {
      const pod = await podIn(home);
      const [body, inAlpha] = [{ metadata: { name: 'note' } }, mapsIn(`${alpha.id}--default`)];
      await alpha.client.create(mapsIn('default'), body);
      await eventually(() => pod.get(`${inAlpha}/note`));
      const answers = [
        await pod.request('POST', mapsIn('default'), { body }),
        await pod.request('DELETE', `${inAlpha}/note`),
        await pod.request('GET', '/api/v1/configmaps'),
      ];
      t.strictSame(
        answers.map(({ status }) => status),
        [201, 403, 403],
      );
    });
  });
}
