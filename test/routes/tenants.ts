import type { Test } from 'tap';
import { eventually } from '../support/eventually.ts';
import { bind, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { collectionOf, widgets } from '../support/kinds.ts';
import type { Workspace } from '../support/workspace.ts';
import { type Backend, startWorld } from '../support/world.ts';

export const WIDGETS = collectionOf(widgets);

export const acceptAs = (kind: string) => ({ headers: { accept: `application/json;as=${kind};v=v1;g=meta.k8s.io` } });

export const createWidget = ({ client }: Workspace, name: string, { namespace = 'default', labels = {} } = {}) =>
  client.create(collectionOf(widgets, namespace), {
    apiVersion: `${widgets.group}/v1`,
    kind: widgets.kind,
    metadata: { name, labels },
    spec: { size: 1 },
  });

/** An export of widgets that claims ConfigMaps, and two tenants that are not bound yet. On kcp each has its own shard. */
export async function startTenants(t: Test, backend: Backend) {
  const world = await startWorld(t, backend);
  const gateway = await startGateway(t, world);
  const exported = await createExport(world, { claims: [{ resource: 'configmaps' }] });
  const client = await gateway.client(exported.endpoint);
  await eventually(() => client.get(WIDGETS));
  const [alpha, beta] = world.tenants as [Workspace, Workspace];

  /** Binds both, and waits until the gateway serves them. */
  async function bindAll(): Promise<void> {
    await Promise.all(
      world.tenants.map(async (tenant) => {
        await bind(tenant, exported);
        await tenant.client.create('/api/v1/namespaces', { metadata: { name: 'other' } });
        await eventually(() => client.get(`/clusters/${tenant.id}${WIDGETS}`));
        await createWidget(tenant, 'canary');
      }),
    );
    await eventually(async () => (await client.get(WIDGETS)).items.length === 2);
    for (const tenant of world.tenants) await tenant.client.delete(`${collectionOf(widgets, 'default')}/canary`);
  }
  return { world, gateway, exported, client, alpha, beta, bindAll };
}
