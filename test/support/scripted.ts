import { once } from 'node:events';
import http, { type IncomingMessage, type ServerResponse } from 'node:http';
import https from 'node:https';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import type { Test } from 'tap';
import { writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import type { Config } from '../../config/schema.ts';
import { Lifetime, systemClock } from '../../lib/async/clock.ts';
import { StatusError } from '../../lib/kube/status.ts';
import { createAuthority, issueServing } from '../../server/certificates.ts';
import { startGateway } from './gateway.ts';
import { scratchFolder } from './scratch.ts';
import { ScriptedStore } from './scripted-store.ts';

export const CONFIG_MAPS = '/api/v1/configmaps';

/** A request for ConfigMaps. */
export interface Asked {
  cluster: string;
  query: URLSearchParams;
  isWatch: boolean;
  request: IncomingMessage;
  response: ServerResponse;
  /** Answers as the cluster would have. */
  serve: () => void;
  refuse: (code: number, headers?: Record<string, string>) => void;
}

const verbs = ['create', 'get', 'list', 'watch'];
const documents: Record<string, object> = {
  '/version': { gitVersion: 'v1.34.0' },
  '/api': { versions: ['v1'] },
  '/apis': { groups: [] },
  '/api/v1': { resources: [{ name: 'configmaps', kind: 'ConfigMap', namespaced: true, verbs }] },
};

/** Clusters that serve only ConfigMaps, from memory, for faults and sizes that real ones cannot show. */
export async function startScripted(t: Pick<Test, 'teardown'>, names: readonly string[]) {
  const authority = await createAuthority('scripted');
  const stores = new Map(names.map((name) => [name, new ScriptedStore()]));
  const sockets = new Set<Socket>();
  const watches = new Set<ServerResponse>();

  function handle(request: IncomingMessage, response: ServerResponse): void {
    const { pathname, searchParams: query } = new URL(request.url!, 'https://scripted');
    const [, cluster = '', path = ''] = /^\/([^/]+)(.*)$/.exec(pathname)!;
    const send = (code: number, body: string, headers = {}) => void response.writeHead(code, headers).end(body);
    const refuse = (code: number, headers?: object) =>
      send(code, JSON.stringify(new StatusError(code, 'scripted').status), headers);
    response.setHeader('content-type', 'application/json');
    if (scripted.intercept(cluster, path, response)) return;
    if (path === '/readyz') return send(scripted.unready.has(cluster) ? 500 : 200, '');
    if (documents[path]) return send(200, JSON.stringify(documents[path]));
    if (!path.includes('/configmaps')) return refuse(404);

    const isWatch = query.has('watch');
    const open = new Lifetime().defer(() => watches.delete(response));
    response.once('close', () => open.end());
    if (isWatch) watches.add(response);
    function serve(): void {
      const store = stores.get(cluster)!;
      if (isWatch) {
        response.flushHeaders();
        Readable.from(store.watch(query, systemClock, open.signal), { objectMode: false }).pipe(response);
      } else {
        const { code, body } = store.list(query);
        send(code, body);
      }
    }
    scripted.script({ cluster, query, isWatch, request, response, serve, refuse });
  }

  const tls = { ...(await issueServing(authority, ['127.0.0.1'])), ca: authority.cert };
  const isLarge = names.length >= 100;
  // Thousands of handshakes would take most of a large test's time.
  const server = isLarge
    ? http.createServer(handle)
    : https.createServer({ ...tls, requestCert: true, rejectUnauthorized: false }, handle);
  // As long as an API server's. Node's 5 s would make a large test connect again and again.
  server.keepAliveTimeout = 90_000;
  const listeners: Server[] = [];
  t.teardown(() => {
    for (const listener of listeners) listener.close();
    for (const socket of sockets) socket.destroy();
  });

  async function listen(): Promise<string> {
    const listener = createServer({ noDelay: true, allowHalfOpen: isLarge }, (socket) => {
      sockets.add(socket.once('close', () => sockets.delete(socket)));
      server.emit('connection', socket);
    });
    await once(listener.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
    listeners.push(listener);
    return `${isLarge ? 'http' : 'https'}://127.0.0.1:${(listener.address() as AddressInfo).port}`;
  }
  // A port accepts one connection for each turn of the event loop. If many clusters shared one, a busy machine would
  // keep some waiting until the gateway took them for silent.
  const sharedOrigin = await listen();
  const origins = new Map<string, string>();
  for (const name of isLarge ? names : []) origins.set(name, await listen());

  const dir = await scratchFolder(t);
  const scripted = {
    backend: 'fleet' as const,
    dir,
    kubeconfig: join(dir, 'upstream.kubeconfig'),
    /** Trusted for client certificates. */
    authority,
    /** Clusters whose `/readyz` fails. */
    unready: new Set<string>(),
    /** Replace it to misbehave. */
    script: (asked: Asked): unknown => asked.serve(),
    /** Sees every request first. Replace it, and return true for those that it has taken. */
    intercept: (_cluster: string, _path: string, _response: ServerResponse): boolean => false,
    /** Drops every connection, as a server that restarts does. */
    restart: () => sockets.forEach((socket) => socket.destroy()),
    store: (name: string) => stores.get(name)!,
    endpoint: (name: string) => ({
      name,
      url: `${origins.get(name) ?? sharedOrigin}/${name}`,
      ca: isLarge ? '' : authority.cert,
      token: 'scripted',
    }),
    /** The answers to watches that are still open. */
    watches,
  };
  await writeKubeconfig(scripted.kubeconfig, names.map(scripted.endpoint));
  return scripted;
}

/** Scripted clusters behind a gateway, and a client of its root. */
export async function startScriptedFleet(t: Pick<Test, 'teardown'>, names: string[], config?: Partial<Config>) {
  const upstream = await startScripted(t, names);
  const gateway = await startGateway(t, upstream, { manageFleet: false, ...config });
  return { upstream, gateway, client: await gateway.client('/') };
}

export const numbered = (prefix: string, count: number) => Array.from({ length: count }, (_, n) => `${prefix}${n}`);
