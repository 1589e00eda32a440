/** Who is let in where a CachedResourceEndpointSlice refers to another workspace's export, or cannot be read. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import t from 'tap';
import { writeContexts } from '../../auth/accounts.ts';
import { serveHttps } from '../../auth/https.ts';
import { startGateway } from '../../support/gateway.ts';
import { scratchFolder } from '../../support/scratch.ts';

/** A user's name lists the workspaces in which it may do anything. */
async function answer(request: IncomingMessage, response: ServerResponse) {
  const { url = '' } = request;
  const workspace = url.split('/')[2] ?? '';
  const review = request.method === 'POST' ? ((await json(request)) as { spec: { user: string } }) : undefined;
  const body = {
    metadata: { name: 'cluster', resourceVersion: '1', annotations: { 'kcp.io/cluster': workspace } },
    spec: { export: { path: 'provider', name: 'catalogue' } },
    status: { allowed: review?.spec.user.split('+').includes(workspace) },
    items: [],
  };
  response.writeHead(url.endsWith('/unreadable') ? 403 : 200, { 'content-type': 'application/json' });
  if (url.includes('watch=true')) response.flushHeaders();
  else response.end(JSON.stringify(body));
}
const kcp = await serveHttps(t, (request, response) => void answer(request, response));
const dir = await scratchFolder(t);
const home = { url: `${kcp.url}/clusters/home`, ca: kcp.ca, token: 'of-the-gateway' };
const kubeconfig = await writeContexts(join(dir, 'kubeconfig'), { home });
const gateway = await startGateway(t, { backend: 'kcp', kubeconfig, dir }, { backend: 'kcp' });
const discover = async (slice: string, as?: string) =>
  (await gateway.client(`/services/replication/tenant/${slice}`, { as })).get('/apis');

await t.rejects(discover('sizes'), /got 403.*refers to another workspace/, "the gateway's own rights are not lent");
for (const user of ['tenant', 'provider'])
  await t.rejects(discover('sizes', user), /got 403.*needs the verb get/, `rights in ${user} alone are not enough`);
await t.rejects(
  discover('unreadable', 'tenant'),
  /got 403.*needs the verb get/,
  "kcp's refusal is not quoted to a user",
);
await t.rejects(discover('unreadable'), /got 404.*replication\.yaml/);
const watches = kcp.requests.filter(({ url = '' }) => /^\/clusters\/(tenant|provider)\/.*watch=true/.test(url));
t.strictSame(watches, [], 'nobody who was refused has started a watch');
await t.rejects(discover('sizes', 'tenant+provider'), /got 404/, 'with both, the virtual workspace is opened');
