/** How the gateway reaches a webhook, and what a tenant gets when it cannot. */
import type { Test } from 'tap';
import { createAuthority } from '../../../server/certificates.ts';
import { eventually } from '../../support/eventually.ts';
import type { Workspace } from '../../support/workspace.ts';
import { base64, type Handler, startForwardingKubelet } from './operator.ts';
import { type Stage, VALIDATING, widget, WIDGETS } from './stage.ts';

/** The error of a write that reaches this webhook, or `created`. */
async function tryWrite({ client }: Workspace, hook: string): Promise<string> {
  const { status, body } = await client.request('POST', `${WIDGETS}?dryRun=All`, { body: widget('try', {}, hook) });
  return status === 201 ? 'created' : String(body.message);
}

export async function testCalling(t: Test, { home, alpha, operator }: Stage): Promise<void> {
  await t.test("a webhook's failure is a failed call, so its failurePolicy decides", async (t) => {
    const failures: [string, Handler][] = [
      ['it answered 500', (_, raw) => void raw.writeHead(500).end()],
      ['it sent a redirect', (_, raw) => void raw.writeHead(307, { location: operator.url('/elsewhere') }).end()],
      ['its answer is not JSON', (_, raw) => void raw.end('fine')],
      ['it is larger than', () => ({ allowed: true, warnings: ['x'.repeat(400_000)] })],
    ];
    for (const [why, handler] of failures) {
      for (const path of ['/rotating', '/lenient']) operator.handle(t, path, handler);
      t.match(
        await tryWrite(alpha, 'rotating'),
        new RegExp(`failed calling webhook "rotating.*webhook failed: ${why}`),
      );
      t.equal(await tryWrite(alpha, 'lenient'), 'created');
    }
    t.equal(operator.last('/elsewhere'), undefined);
  });

  await t.test("a silent webhook fails within its timeout, and the tenant's error holds no signature", async (t) => {
    // Opens the API server's connection, whose handshake would count towards its timeout but not the gateway's.
    await tryWrite(alpha, 'hasty');
    operator.handle(t, '/hasty', () => undefined);
    const message = await tryWrite(alpha, 'hasty');
    t.match(message, /had no answer from the provider's webhook within 1 s/);
    t.notMatch(message, '/webhooks/');
  });

  await t.test('connections are reused, but never under a new CA bundle', async (t) => {
    const setBundle = (value: string | null) =>
      home.client.patch(`${VALIDATING}/hooks`, [{ op: 'replace', path: '/webhooks/0/clientConfig/caBundle', value }]);
    const fails = (why: RegExp) => eventually(async () => why.test(await tryWrite(alpha, 'rotating')));
    operator.seen.length = 0;
    for (let count = 0; count < 5; count++) await tryWrite(alpha, 'rotating');
    t.ok(new Set(operator.seen.map(({ connection }) => connection)).size < operator.seen.length / 2);

    await setBundle(base64((await createAuthority('other')).cert));
    await fails(/its certificate does not verify/);
    await setBundle(base64('text'));
    await fails(/its caBundle holds no PEM certificate/);
    await setBundle(null);
    await fails(/its certificate does not verify/);
    await setBundle(operator.caBundle);
    await fails(/^created$/);
  });
}

export async function testService(t: Test, { home, alpha, operator }: Stage): Promise<void> {
  await t.test('a Service is reached through a port-forward to a ready Pod', async (t) => {
    const kubelet = await startForwardingKubelet(t, operator);
    const inDefault = '/api/v1/namespaces/default';
    t.match(await tryWrite(alpha, 'service'), 'services "hooks" not found');
    await home.client.create(`${inDefault}/services`, {
      metadata: { name: 'hooks' },
      spec: { ports: [{ name: 'https', port: 443, targetPort: 'hooks' }] },
    });
    t.match(await tryWrite(alpha, 'service'), 'Service default/hooks has no ready Pod');

    await home.client.create('/api/v1/nodes', {
      metadata: { name: 'node' },
      status: {
        addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
        daemonEndpoints: { kubeletEndpoint: { Port: kubelet.port } },
      },
    });
    const spec = { nodeName: 'node', containers: [{ name: 'main', image: 'none' }] };
    await home.client.create(`${inDefault}/pods`, { metadata: { name: 'ready' }, spec });
    // The address is for documentation, and is never dialled.
    const endpoint = (name: string, ready: boolean) => ({
      addresses: ['192.0.2.1'],
      conditions: { ready },
      targetRef: { kind: 'Pod', name },
    });
    await home.client.create('/apis/discovery.k8s.io/v1/namespaces/default/endpointslices', {
      metadata: { name: 'hooks', labels: { 'kubernetes.io/service-name': 'hooks' } },
      addressType: 'IPv4',
      ports: [
        { name: 'metrics', port: 9402 },
        { name: 'https', port: 10250 },
      ],
      endpoints: [endpoint('starting', false), endpoint('ready', true)],
    });
    t.equal(await tryWrite(alpha, 'service'), 'created');
    await alpha.client.create(`${WIDGETS}?dryRun=All`, widget('large', { text: 'x'.repeat(200_000) }, 'service'));
    t.same(kubelet.urls, ['/portForward/default/ready?port=10250']);

    kubelet.disconnect();
    t.equal(await tryWrite(alpha, 'service'), 'created');

    // The same Pod behind another Service, whose name its certificate lacks.
    await home.client.create(`${inDefault}/services`, {
      metadata: { name: 'other' },
      spec: { ports: [{ name: 'https', port: 443 }] },
    });
    await home.client.patch('/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/hooks', {
      metadata: { labels: { 'kubernetes.io/service-name': 'other' } },
    });
    const path = '/webhooks/5/clientConfig/service/name';
    await home.client.patch(`${VALIDATING}/hooks`, [{ op: 'replace', path, value: 'other' }]);
    await eventually(async () => /other\.default\.svc\. is not in the cert/.test(await tryWrite(alpha, 'service')));
  });
}
