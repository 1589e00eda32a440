/** An operator's webhook server and its two releases. The second renames `spec.size` to `spec.teeth` in a new version. */
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import type { Test } from 'tap';
import { createAuthority, issueServing } from '../../../server/certificates.ts';

export const GROUP = 'example.wildgate.dev';
export const GUARD = `guard.${GROUP}`;

interface Gear {
  apiVersion: string;
  metadata: { name: string; namespace: string };
  spec?: { size?: number; teeth?: number };
}

interface Review {
  request: { uid: string; object: Gear; objects: Gear[]; desiredAPIVersion: string };
}

function convert({ uid, objects, desiredAPIVersion: apiVersion }: Review['request']) {
  const field = apiVersion.endsWith('/v1') ? 'size' : 'teeth';
  const convertedObjects = objects.map((gear) => ({
    ...gear,
    apiVersion,
    spec: { [field]: gear.spec?.size ?? gear.spec?.teeth },
  }));
  return { uid, convertedObjects, result: { status: 'Success' } };
}

export async function startGearOperator(t: Pick<Test, 'teardown'>) {
  const ca = await createAuthority('gears');
  /** The namespace and name in each admission review. */
  const reviewed: string[] = [];
  function validate({ uid, object: { metadata } }: Review['request']) {
    reviewed.push(`${metadata.namespace}/${metadata.name}`);
    return { uid, allowed: metadata.name !== 'bent', status: { message: 'it is bent' } };
  }
  async function answer(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const { request, ...type } = (await json(incoming)) as Review;
    const response = incoming.url?.startsWith('/convert') ? convert(request) : validate(request);
    outgoing.setHeader('content-type', 'application/json').end(JSON.stringify({ ...type, response }));
  }
  const server = createServer(await issueServing(ca, ['127.0.0.1']), (...exchange) => void answer(...exchange));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  return { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`, ca: ca.cert, reviewed };
}

const objectWith = (properties: object) => ({ type: 'object', properties });
const versionOf = (name: string, field: string, storage: boolean) => ({
  name,
  served: true,
  storage,
  schema: { openAPIV3Schema: objectWith({ spec: objectWith({ [field]: { type: 'integer' } }) }) },
});
const serviceAt = (path: string) => ({ service: { namespace: 'gears', name: 'webhook', path } });

export function gearRelease(release: 1 | 2): object {
  const versions = [versionOf('v1', 'size', release === 1), ...(release === 2 ? [versionOf('v2', 'teeth', true)] : [])];
  const converter = { clientConfig: serviceAt('/convert'), conversionReviewVersions: ['v1'] };
  const rules = [{ operations: ['CREATE'], apiGroups: [GROUP], apiVersions: ['*'], resources: ['gears'] }];
  const admission = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name: 'gears' } };
  const items = [
    {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `gears.${GROUP}` },
      spec: {
        group: GROUP,
        names: { kind: 'Gear', plural: 'gears' },
        scope: 'Namespaced',
        versions,
        conversion: release === 2 ? { strategy: 'Webhook', webhook: converter } : undefined,
      },
    },
    {
      ...admission,
      kind: 'ValidatingWebhookConfiguration',
      webhooks: [
        {
          name: GUARD,
          clientConfig: serviceAt('/validate'),
          rules,
          sideEffects: 'None',
          admissionReviewVersions: ['v1'],
        },
      ],
    },
    {
      ...admission,
      kind: 'ValidatingAdmissionPolicy',
      spec: {
        matchConstraints: { resourceRules: rules },
        validations: [{ expression: 'object.metadata.name != "rusty"', message: 'it is rusty' }],
      },
    },
    {
      ...admission,
      kind: 'ValidatingAdmissionPolicyBinding',
      spec: { policyName: 'gears', validationActions: ['Deny'] },
    },
  ];
  return { apiVersion: 'v1', kind: 'List', items };
}
