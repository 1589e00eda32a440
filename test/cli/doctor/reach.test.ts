/** States in which a real API server cannot be held. */
import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import t, { type Test } from 'tap';
import { writeKubeconfig } from '../../../cli/playground/kubeconfig.ts';
import { scratchFolder } from '../../support/scratch.ts';
import { doctor, type Options } from './run-doctor.ts';

async function findingsOf(t: Test, answer: RequestListener, options?: Options) {
  const server = createServer(answer);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const kubeconfig = join(await scratchFolder(t), 'kubeconfig');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  await writeKubeconfig(kubeconfig, [{ name: 'only', url, ca: '', token: 'any' }]);
  return (await doctor({ kubeconfig }, undefined, options)).findings;
}

const causesOf = (findings: { code: string; cause: string }[]) => findings.map(({ code, cause }) => ({ code, cause }));

t.test('a server that is not ready is told by its failing checks', async (t) => {
  const findings = await findingsOf(t, (_, response) => response.writeHead(500).end('[+]ping ok\n[-]etcd failed\n'));
  t.strictSame(causesOf(findings), [
    { code: 'not-ready', cause: 'Its /readyz gives 500, and blames etcd. The gateway counts it as down.' },
  ]);
});

t.test('a server that is no API server is said to be none', async (t) => {
  const findings = await findingsOf(t, (_, response) => response.writeHead(404).end('<html>'));
  t.strictSame(causesOf(findings), [
    { code: 'unreachable', cause: 'What answers there is no Kubernetes API server: /readyz gives 404.' },
  ]);
});

t.test('a server that falls mute after its first answers is one finding', async (t) => {
  const answer: RequestListener = ({ url }, response) => (url === '/readyz' || url === '/api') && response.end('{}');
  const findings = await findingsOf(t, answer, { timeoutMs: 500 });
  t.strictSame(causesOf(findings), [
    {
      code: 'unreachable',
      cause: 'It cannot be reached: no answer within 0.5 s. Meanwhile, lists that include it fail with 503.',
    },
  ]);
});

t.test('an object of another shape fails one check, and no other', async (t) => {
  const findings = await findingsOf(t, ({ url = '' }, response) => {
    const binding = { metadata: { name: 'odd' }, status: { conditions: 7 } };
    const apiService = {
      metadata: { name: 'v1.down' },
      spec: { group: 'down', version: 'v1', service: { namespace: 'a', name: 'b' } },
      status: { conditions: [{ type: 'Available', status: 'False' }] },
    };
    const items = url.includes('/apibindings') ? [binding] : url.includes('/apiservices') ? [apiService] : [];
    const groups = [{ name: 'apis.kcp.io', versions: [{ version: 'v1alpha2' }] }];
    const resources = [{ name: 'apibindings', kind: 'APIBinding' }];
    response.end(JSON.stringify({ metadata: {}, items, groups, resources, status: { allowed: true } }));
  });
  t.same(
    findings.map(({ code, object }) => [code, object]),
    [
      ['aggregated-api-down', 'APIService v1.down'],
      ['check-failed', 'APIBindings'],
    ],
  );
});
