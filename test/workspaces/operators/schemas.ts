import type { Test } from 'tap';
import { API_BINDINGS, API_EXPORTS, bindingManifest, createExport } from '../../support/exports.ts';
import type { World } from '../../support/world.ts';
import { CRDS, untilTrue } from '../fleet/binder/rig.ts';

const group = 'gears.k8s.io';
const approval = { 'api-approved.kubernetes.io': 'unapproved, for a test' };
const integer = { type: 'integer' };
const schema = {
  type: 'object',
  properties: {
    spec: { type: 'object', properties: { color: { type: 'string' }, replicas: integer } },
    status: { type: 'object', properties: { replicas: integer } },
  },
};
const selectableFields = [{ jsonPath: '.spec.color' }];
const versions = [
  {
    name: 'v1api20240101',
    served: true,
    storage: true,
    schema,
    selectableFields,
    additionalPrinterColumns: [{ name: 'Color', type: 'string', jsonPath: '.spec.color', priority: 1 }],
    subresources: { status: {}, scale: { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' } },
  },
  {
    name: 'v0',
    served: false,
    storage: false,
    deprecated: true,
    deprecationWarning: 'use the other',
    schema,
    selectableFields,
  },
];
const clientConfig = { service: { namespace: 'gears', name: 'webhook', path: '/convert', port: 9443 } };
const spec = {
  group,
  scope: 'Namespaced',
  names: {
    plural: 'gears',
    singular: 'gear',
    kind: 'Gear',
    listKind: 'GearList',
    shortNames: ['gr'],
    categories: ['all'],
  },
  conversion: { strategy: 'Webhook', webhook: { clientConfig, conversionReviewVersions: ['v1'] } },
};

export async function wholeCrds(t: Test, world: World) {
  const tenant = world.tenants[0]!;
  await world.home.client.create('/apis/apis.kcp.io/v1alpha1/apiresourceschemas?fieldValidation=Strict', {
    apiVersion: 'apis.kcp.io/v1alpha1',
    kind: 'APIResourceSchema',
    metadata: { name: `a.gears.${group}`, annotations: approval },
    spec: { ...spec, versions, preserveUnknownFields: false },
  });
  const exported = await createExport(world, { name: 'gears', kinds: [] });
  const resources = [{ group, name: 'gears', schema: `a.gears.${group}` }];
  await world.home.client.patch(`${API_EXPORTS}/gears`, { spec: { resources } });
  await tenant.client.create(API_BINDINGS, bindingManifest(exported));

  await untilTrue(tenant, `${API_BINDINGS}/gears`, 'Ready');
  const crd = await tenant.client.get(`${CRDS}/gears.${group}`);
  t.same(crd.spec, {
    ...spec,
    versions: versions.map((version) => ({ ...version, schema: { openAPIV3Schema: schema } })),
  });
  t.has(crd.metadata.annotations, approval);
}
