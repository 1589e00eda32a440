import { once } from 'node:events';
import { request } from 'node:https';
import type { Duplex } from 'node:stream';
import type { Test } from 'tap';
import { WebSocketServer } from 'ws';
import type { Client } from '../support/client.ts';
import type { Workspace } from '../support/workspace.ts';
import { serveHttps } from './https.ts';

export const UPGRADES = {
  websocket: {
    upgrade: 'websocket',
    'sec-websocket-version': '13',
    'sec-websocket-key': 'AAAAAAAAAAAAAAAAAAAAAA==',
    'sec-websocket-protocol': 'v4.channel.k8s.io',
  },
  spdy: { upgrade: 'SPDY/3.1', 'x-stream-protocol-version': 'v4.channel.k8s.io' },
};

export const execPath = (pod: string, namespace = 'default') =>
  `/api/v1/namespaces/${namespace}/pods/${pod}/exec?command=sh&stdout=true`;

/** Makes a Pod on a Node whose kubelet, here on loopback, accepts every upgrade and then stays silent. */
export async function runPod(t: Pick<Test, 'teardown'>, { client }: Workspace, name: string): Promise<void> {
  const { server, port } = await serveHttps(t, (_request, response) => response.writeHead(400).end());
  const webSockets = new WebSocketServer({ noServer: true });
  server.on('upgrade', (request, socket, head) => {
    socket.on('error', () => {});
    if (request.headers.upgrade === 'websocket') webSockets.handleUpgrade(request, socket, head, () => {});
    else socket.write('HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n');
  });
  const status = {
    addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
    daemonEndpoints: { kubeletEndpoint: { Port: port } },
  };
  await client.create('/api/v1/nodes', { metadata: { name }, status });
  const spec = { nodeName: name, containers: [{ name: 'main', image: 'none' }] };
  await client.create('/api/v1/namespaces/default/pods', { metadata: { name }, spec });
}

export interface Upgraded {
  status?: number;
  /** After a 101. */
  socket?: Duplex;
}

/** Asks to switch protocols, as the client's user. */
export function upgrade(
  { target }: Client,
  path: string,
  protocol: keyof typeof UPGRADES,
  more: Record<string, string> = {},
): Promise<Upgraded> {
  const { url, token, ...tls } = target;
  const headers = { connection: 'Upgrade', ...UPGRADES[protocol], ...(token && { authorization: `Bearer ${token}` }) };
  const method = protocol === 'spdy' ? 'POST' : 'GET';
  return new Promise((resolve, reject) =>
    request(url + path, { ...tls, method, headers: { ...headers, ...more }, agent: false })
      .on('response', (response) => resolve({ status: response.resume().statusCode }))
      .on('upgrade', (_response, socket, head) => {
        socket.on('error', () => {}).unshift(head);
        resolve({ status: 101, socket });
      })
      .on('error', reject)
      .end(),
  );
}

/** Opens a tunnel by each protocol. `closed` resolves when the other side has ended them all. */
export async function openTunnels(client: Client, path: string) {
  const tunnels = await Promise.all([upgrade(client, path, 'websocket'), upgrade(client, path, 'spdy')]);
  const ends = tunnels.map(async ({ socket }) => socket && once(socket.resume(), 'close').catch(() => {}));
  return { statuses: tunnels.map(({ status }) => status), closed: Promise.all(ends) };
}
