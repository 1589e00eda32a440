import { once } from 'node:events';
import type { IncomingMessage, RequestListener } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import type { Test } from 'tap';
import { createAuthority, issueServing, type KeyPair } from '../../server/certificates.ts';

/** Serves TLS on loopback until the test ends, and remembers each request. */
export async function serveHttps(t: Pick<Test, 'teardown'>, listener: RequestListener, signer?: KeyPair) {
  const authority = signer ?? (await createAuthority('test'));
  const requests: Pick<IncomingMessage, 'url' | 'headers'>[] = [];
  const sockets = new Set<Socket>();
  const note = ({ url, headers }: IncomingMessage) => void requests.push({ url, headers });
  const server = createServer(await issueServing(authority, ['127.0.0.1']));
  server.on('request', note).on('request', listener).on('upgrade', note);
  server.on('connection', (socket: Socket) => sockets.add(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  const { port } = server.address() as AddressInfo;
  return { server, port, url: `https://127.0.0.1:${port}`, ca: authority.cert, requests };
}
