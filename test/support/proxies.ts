import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import type { Test } from 'tap';

export const PROXY_LOGIN = 'me:p@ss word';

/** A proxy that wants `PROXY_LOGIN`. It notes the host that is asked for, and always connects to that port on loopback. */
export async function startProxy(t: Pick<Test, 'teardown'>, scheme: 'http' | 'https' | 'socks5', tls?: object) {
  const asked: string[] = [];
  const sockets = new Set<Socket>();
  function join(client: Socket, host: string, port: number, agreement: string | Buffer): void {
    asked.push(host);
    client.write(agreement);
    pipeline(client, connect(port, '127.0.0.1'), client, () => {});
  }
  async function socks(client: Socket): Promise<void> {
    const answer = async (...bytes: number[]): Promise<Buffer> => {
      client.write(Buffer.from(bytes));
      return (await once(client, 'data'))[0];
    };
    await once(client, 'data');
    const login = await answer(5, 2);
    const userEnd = 2 + login[1]!;
    if (`${login.toString('utf8', 2, userEnd)}:${login.toString('utf8', userEnd + 1)}` !== PROXY_LOGIN)
      return void client.end(Buffer.from([1, 1]));
    const request = await answer(1, 0);
    const host = request[3] === 3 ? request.subarray(5, -2).toString() : request.subarray(4, -2).join('.');
    join(client, host, request.readUInt16BE(request.length - 2), Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
  }

  const server: Server =
    scheme === 'socks5'
      ? createServer((client) => void socks(client).catch(() => {}))
      : scheme === 'https'
        ? https.createServer(tls!)
        : http.createServer();
  server.on('connect', ({ url, headers }: http.IncomingMessage, client: Socket) => {
    if (headers['proxy-authorization'] !== `Basic ${btoa(PROXY_LOGIN)}`)
      return void client.end('HTTP/1.1 407 No\r\n\r\n');
    const { hostname, port } = new URL(`http://${url}`);
    join(client, hostname, Number(port), 'HTTP/1.1 200 OK\r\n\r\n');
  });
  server.on('connection', (socket: Socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const urlWith = (login: string) => `${scheme}://${login.split(':').map(encodeURIComponent).join(':')}@${host}`;
  return { asked, host, url: urlWith(PROXY_LOGIN), urlWith };
}
