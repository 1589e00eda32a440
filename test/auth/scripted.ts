import { join } from 'node:path';
import type { Test } from 'tap';
import type { Config } from '../../config/schema.ts';
import { Client, type Target } from '../support/client.ts';
import { startGateway } from '../support/gateway.ts';
import { writeContexts } from './accounts.ts';
import { serveHttps } from './https.ts';

/** An object in a member. Its answer holds the headers with which the request arrived. */
export const MIRROR = '/clusters/member/api/v1/namespaces/default/configmaps/mirror';

/** A gateway before two scripted clusters, which know no token and show what reaches them. */
export async function startMirrored(t: Pick<Test, 'teardown'>, dir: string, config: Partial<Config> = {}) {
  const start = () =>
    serveHttps(t, ({ url = '', headers }, response) => {
      const location = new URL(url, 'https://127.0.0.1').searchParams.get('redirect');
      response.writeHead(location ? 307 : 200, { 'content-type': 'application/json', ...(location && { location }) });
      response.end(JSON.stringify({ metadata: { name: 'mirror' }, status: {}, headers }));
    });
  const [home, member] = await Promise.all([start(), start()]);
  const kubeconfig = await writeContexts(join(dir, `${home.port}.kubeconfig`), {
    home: { ...home, token: 'for-home' },
    member: { ...member, token: 'for-member' },
  });
  const gateway = await startGateway(t, { backend: 'fleet', kubeconfig, dir }, { manageFleet: false, ...config });
  const { ca } = (await gateway.client('/')).target;
  function clientWith(credentials: Omit<Target, 'url'>): Client {
    const client = new Client({ url: gateway.url, ca, ...credentials });
    t.teardown(() => client.close());
    return client;
  }
  const mirror = (credentials: Omit<Target, 'url'>) => clientWith(credentials).request('GET', MIRROR);
  return { gateway, home, member, ca, clientWith, mirror };
}
