/** Opens the sockets to one API server, directly or through a proxy. Every kind of request gets its socket here. */
import { isIP, type Socket } from 'node:net';
import { checkServerIdentity, createSecureContext, type PeerCertificate } from 'node:tls';
import { promisify } from 'node:util';
import { SocksClient } from 'socks';
import { buildConnector, Client } from 'undici';
import { messageOf } from '../lib/kube/status.ts';
import type { Connection } from './connection.ts';
import { portOf, proxyFor, withoutBrackets } from './proxy-choice.ts';

export type Route = Pick<Connection, 'origin' | 'ca' | 'cert' | 'key' | 'insecure' | 'serverName' | 'proxyUrl'>;

export interface Connector {
  http1: () => Promise<Socket>;
  /** Offers HTTP/2 as well. */
  http2: () => Promise<Socket>;
  isProxied: boolean;
}

/** For the proxy, and again for the server. */
const timeout = 5000;

/** Throws if the certificates or the environment's proxy cannot be used. */
export function connectorFor(route: Route): Connector {
  const { cert, key, serverName } = route;
  const server = new URL(route.origin);
  const proxy = proxyFor(route);
  const { protocol, port } = server;
  const hostname = withoutBrackets(server.hostname);
  const name = withoutBrackets(serverName ?? hostname);
  const isSecure = protocol === 'https:';
  const tls = isSecure && {
    // Without a shared context, each connection would parse the certificates again.
    secureContext: createSecureContext({ ...trustOf(route), cert, key }),
    rejectUnauthorized: !route.insecure,
    checkServerIdentity: (_host: string, certificate: PeerCertificate) => checkServerIdentity(name, certificate),
  };
  // undici takes the name for SNI from `host`, and sends none for an address.
  const target = { protocol, hostname, port, host: isIP(name) === 6 ? `[${name}]` : name };

  const opener = (allowH2: boolean): (() => Promise<Socket>) => {
    const connect = promisify(buildConnector({ ...tls, allowH2, timeout })) as (to: object) => Promise<Socket>;
    if (!proxy) return () => connect(target);
    return async () => {
      const httpSocket = await throughProxy(proxy, server, route);
      if (!isSecure) return httpSocket;
      return connect({ ...target, httpSocket }).catch((error: unknown) => {
        httpSocket.destroy();
        throw error;
      });
    };
  };
  return { http1: opener(false), http2: opener(true), isProxied: proxy !== undefined };
}

/** As in Go, any certificate in the kubeconfig is an anchor: a root, an intermediate or the server's own. */
const trustOf = ({ ca }: Route) => ({ ca, allowPartialTrustChain: ca !== undefined });

/** A socket to the server. The proxy resolves its name. */
async function throughProxy(proxy: URL, server: URL, route: Route): Promise<Socket> {
  try {
    const socket = await (proxy.protocol.startsWith('socks') ? throughSocks : throughConnect)(proxy, server, route);
    return socket.setNoDelay(true).setKeepAlive(true, 60_000);
  } catch (error) {
    // Without `cause`, since the SOCKS library's errors hold the password.
    throw new Error(`the proxy at ${proxy.host} failed: ${messageOf(error) || 'the connection was refused'}`);
  }
}

async function throughSocks(proxy: URL, server: URL): Promise<Socket> {
  const [userId, password] = loginOf(proxy);
  const { socket } = await SocksClient.createConnection({
    command: 'connect',
    proxy: { type: 5, host: withoutBrackets(proxy.hostname), port: portOf(proxy), userId, password },
    destination: { host: withoutBrackets(server.hostname), port: portOf(server) },
    timeout,
  });
  return socket;
}

async function throughConnect(proxy: URL, server: URL, route: Route): Promise<Socket> {
  // client-go verifies an HTTPS proxy as it does the server.
  const connect = { ...trustOf(route), rejectUnauthorized: !route.insecure, timeout };
  const client = new Client(proxy.origin, { connect, headersTimeout: timeout });
  const path = `${server.hostname}:${portOf(server)}`;
  const login = proxy.username && `Basic ${Buffer.from(loginOf(proxy).join(':')).toString('base64')}`;
  const headers = { host: path, ...(login && { 'proxy-authorization': login }) };
  const servername = isIP(withoutBrackets(proxy.hostname)) ? '' : proxy.hostname;
  try {
    const request = { path, headers, servername };
    const { statusCode, socket } = await client.connect(request);
    if (statusCode === 200) return socket as Socket;
    socket.on('error', () => {}).destroy();
    throw new Error(`it answers CONNECT with ${statusCode}`);
  } finally {
    void client.close();
  }
}

const loginOf = ({ username, password }: URL): string[] => [username, password].map(decodeURIComponent);
