import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import t from 'tap';
import { followWanted } from '../../../cli/each/wanted.ts';
import { Lifetime, systemClock } from '../../../lib/async/clock.ts';
import { Server } from '../../../upstream/server.ts';
import { eventually } from '../../support/eventually.ts';

const documents: Record<string, object> = {
  '/api': { versions: ['v1'] },
  '/apis': { groups: [] },
  '/api/v1': { resources: [{ name: 'configmaps', kind: 'ConfigMap', namespaced: true, verbs: ['list', 'watch'] }] },
};
const emptyList = { metadata: { resourceVersion: '1' }, items: [] };

await t.test('--when waits for a gateway whose discovery fails at first, and is always slow', async (t) => {
  let refusals = 1;
  const gateway = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? '', 'http://gateway');
    const isRefused = pathname === '/api' && refusals-- > 0;
    const body = JSON.stringify(documents[pathname] ?? emptyList);
    response.writeHead(isRefused ? 503 : 200, { 'content-type': 'application/json' });
    if (searchParams.has('watch')) response.flushHeaders();
    else setTimeout(() => response.end(body), pathname === '/api' && !isRefused ? 5500 : 0).unref();
  });
  await once(gateway.listen(0, '127.0.0.1'), 'listening');
  const origin = `http://127.0.0.1:${(gateway.address() as AddressInfo).port}`;
  const server = new Server({ origin, basePath: '' }, { timeoutMs: 30_000 });
  const lifetime = new Lifetime();
  t.teardown(() => {
    lifetime.end();
    server.close();
    gateway.close().closeAllConnections();
  });

  const upstream = { name: 'The gateway', server, basePath: '', healthPath: '', clock: systemClock };
  const wanted = await followWanted(upstream, { when: ['configmaps'], signal: lifetime.signal });
  t.strictSame(await eventually(() => wanted.value), []);
});
