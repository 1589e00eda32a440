/** Two tenants bound to an export whose operator has webhooks of every type. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Test } from 'tap';
import { conversionLabel, exportLabel, relayOnlyCondition } from '../../../lib/kube/published.ts';
import { relayPath, type RelayTarget, unsignedRelayPath } from '../../../lib/kube/relay-url.ts';
import { Client } from '../../support/client.ts';
import { eventually } from '../../support/eventually.ts';
import { API_EXPORTS, bind, type Claim, createExport } from '../../support/exports.ts';
import { startGateway } from '../../support/gateway.ts';
import { collectionOf, type Kind, resourceSchemaManifest, widgets } from '../../support/kinds.ts';
import { type Backend, startWorld } from '../../support/world.ts';
import { base64, startOperator } from './operator.ts';

export type Stage = Awaited<ReturnType<typeof setUp>>;

export const WIDGETS = collectionOf(widgets, 'default');
export const VALIDATING = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
const MUTATING = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';

export const gadgets: Kind = { group: widgets.group, kind: 'Gadget', versions: ['v1', 'v2'] };
export const GADGETS_CRD = `gadgets.${gadgets.group}`;

/** `hook` chooses one of the validating webhooks that other Widgets do not reach. */
export const widget = (name: string, spec: object = {}, hook?: string) => ({
  apiVersion: `${widgets.group}/v1`,
  kind: 'Widget',
  metadata: { name, labels: hook && { hook } },
  spec,
});

const reviewClaims: Claim[] = ['subjectaccessreviews', 'localsubjectaccessreviews'].map((resource) => ({
  group: 'authorization.k8s.io',
  resource,
}));

export async function setUp(t: Test, backend: Backend) {
  const [world, operator] = await Promise.all([startWorld(t, backend), startOperator(t)]);
  const { home } = world;
  const [alpha, beta] = [world.tenants[0]!, world.tenants[1]!];
  const gateway = await startGateway(t, world, { maxReviewsPerMember: 3, maxBodyBytes: 100_000 });
  const exported = await createExport(world, { claims: [...reviewClaims, { resource: 'configmaps' }] });
  const flat = await gateway.client(`${exported.endpoint}/flat`);

  const rules = [{ operations: ['*'], apiGroups: [widgets.group], apiVersions: ['v1'], resources: ['widgets/*'] }];
  const webhook = (name: string, fields: object = {}) => ({
    name: `${name}.wildgate.dev`,
    clientConfig: { url: operator.url(`/${name}`), caBundle: operator.caBundle },
    rules,
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
    matchConditions: backend === 'kcp' ? [relayOnlyCondition] : undefined,
    ...fields,
  });
  const chosen = (hook: string, fields: object) =>
    webhook(hook, { objectSelector: { matchLabels: { hook } }, ...fields });
  const metadata = { name: 'hooks', labels: { [exportLabel]: exported.name } };
  const service = { namespace: 'default', name: 'hooks', path: '/service' };
  await home.client.create(MUTATING, { metadata, webhooks: [webhook('mutate')] });
  await home.client.create(VALIDATING, {
    metadata,
    webhooks: [
      chosen('rotating', {}),
      webhook('validate'),
      chosen('lenient', { failurePolicy: 'Ignore' }),
      chosen('hasty', { timeoutSeconds: 1 }),
      chosen('beta', { admissionReviewVersions: ['v1beta1'] }),
      chosen('service', { clientConfig: { service, caBundle: operator.caBundle } }),
      webhook('scale', { rules: [{ ...rules[0], resources: ['gadgets/scale'] }] }),
    ],
  });

  const conversion = { type: 'conversion', configuration: 'widgets-conversion', webhook: GADGETS_CRD } as const;
  const converter = webhook('convert', { name: GADGETS_CRD, rules: [] });
  await home.client.create(VALIDATING, {
    metadata: { name: conversion.configuration, labels: { ...metadata.labels, [conversionLabel]: 'true' } },
    webhooks: [converter],
  });
  const unsigned = unsignedRelayPath({ ...conversion, provider: home.path });
  const clientConfig =
    backend === 'kcp' ? { url: gateway.url + unsigned, caBundle: base64(flat.target.ca!) } : converter.clientConfig;
  const scale = { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' };
  const schema = resourceSchemaManifest(gadgets);
  await home.client.create('/apis/apis.kcp.io/v1alpha1/apiresourceschemas', {
    ...schema,
    spec: {
      ...schema.spec,
      versions: schema.spec.versions.map((version) => ({ ...version, subresources: { scale } })),
      conversion: { strategy: 'Webhook', webhook: { clientConfig, conversionReviewVersions: ['v1'] } },
    },
  });
  const value = { group: gadgets.group, name: 'gadgets', schema: schema.metadata.name, storage: { crd: {} } };
  await home.client.patch(`${API_EXPORTS}/${exported.name}`, [{ op: 'add', path: '/spec/resources/-', value }]);

  const both = { ...exported, kinds: [widgets, gadgets] };
  const shared = { resource: 'configmaps', selector: { matchLabels: { shared: 'yes' } } };
  await Promise.all([bind(alpha, both, { claims: [...reviewClaims, shared] }), bind(beta, both, { claims: [] })]);
  for (const tenant of [alpha, beta]) {
    await eventually(async () => {
      operator.seen.length = 0;
      await tenant.client.create(`${WIDGETS}?dryRun=All`, widget('probe'));
      return operator.seen.length === 2;
    });
  }

  const { cursorSecret } = JSON.parse(await readFile(join(gateway.stateDir, 'keys.json'), 'utf8'));
  const anonymous = new Client({ url: gateway.url, ca: flat.target.ca });
  t.teardown(() => anonymous.close());
  const validate = { type: 'validating', provider: home.id, configuration: 'hooks', webhook: 'validate.wildgate.dev' };
  const signed = (sender: string, target: Partial<RelayTarget> = {}) =>
    relayPath(cursorSecret, { ...validate, ...target } as RelayTarget, sender);
  return { world, home, alpha, beta, gateway, operator, exported, flat, anonymous, signed, unsigned };
}
