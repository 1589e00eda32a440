/** An operator's webhook server whose answers a test scripts, and a kubelet that forwards ports to it. */
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import { type AddressInfo, connect } from 'node:net';
import { text } from 'node:stream/consumers';
import type { Test } from 'tap';
import { WebSocketServer } from 'ws';
import { createAuthority, issueServing } from '../../../server/certificates.ts';
import type { KubeObject } from '../../support/objects.ts';

export interface Request {
  uid: string;
  operation: string;
  name?: string;
  namespace?: string;
  dryRun?: boolean;
  userInfo: { username: string; groups: string[]; extra: Record<string, string[]> };
  object: KubeObject;
  oldObject: KubeObject;
  desiredAPIVersion: string;
  objects: KubeObject[];
}

/** Gives the review's `response`, or nothing if it has answered through `raw` or means to stay silent. */
export type Handler = (request: Request, raw: ServerResponse) => object | undefined | Promise<object | undefined>;

export type Operator = Awaited<ReturnType<typeof startOperator>>;

export const SERVICE_NAME = 'hooks.default.svc';

export const base64 = (value: string): string => Buffer.from(value).toString('base64');

export const patching = (patch: object[]) => ({
  allowed: true,
  patchType: 'JSONPatch',
  patch: base64(JSON.stringify(patch)),
});

async function listen(t: Pick<Test, 'teardown'>, server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  return (server.address() as AddressInfo).port;
}

/** A path without a handler allows everything. */
export async function startOperator(t: Pick<Test, 'teardown'>, serviceName = SERVICE_NAME) {
  const authority = await createAuthority('operator');
  const server = createServer(await issueServing(authority, ['127.0.0.1', serviceName]));
  const handlers = new Map<string, Handler>();
  const seen: { path: string; apiVersion: string; request: Request; body: string; connection?: number }[] = [];
  async function answer(incoming: IncomingMessage, raw: ServerResponse): Promise<void> {
    const body = await text(incoming);
    const { apiVersion, kind, request } = JSON.parse(body);
    const path = incoming.url!.split('?')[0]!;
    seen.push({ path, apiVersion, request, body, connection: incoming.socket.remotePort });
    const response = await (handlers.get(path) ?? (() => ({ allowed: true })))(request, raw);
    if (response) raw.end(JSON.stringify({ apiVersion, kind, response: { uid: request.uid, ...response } }));
  }
  server.on('request', (incoming, raw) => void answer(incoming, raw));
  const port = await listen(t, server);
  return {
    port,
    seen,
    caBundle: base64(authority.cert),
    url: (path: string) => `https://127.0.0.1:${port}${path}`,
    last: (path: string) => seen.findLast((each) => each.path === path)!,
    /** Until the test ends. */
    handle(test: Pick<Test, 'teardown'>, path: string, handler: Handler): void {
      handlers.set(path, handler);
      test.teardown(() => handlers.delete(path));
    },
  };
}

/** Forwards the one port of a Pod to the operator, in the WebSocket protocol of container runtimes. */
export async function startForwardingKubelet(t: Pick<Test, 'teardown'>, { port: target }: Pick<Operator, 'port'>) {
  const server = createServer(await issueServing(await createAuthority('kubelet'), ['127.0.0.1']));
  const urls: string[] = [];
  const sockets = new WebSocketServer({ server }).on('connection', (socket, { url }) => {
    urls.push(url!);
    const port = Buffer.alloc(2);
    port.writeUInt16LE(Number(new URL(url!, 'https://kubelet').searchParams.get('port')));
    for (const channel of [0, 1]) socket.send(Buffer.concat([Buffer.of(channel), port]));
    const pod = connect(target, '127.0.0.1').on('error', () => {});
    pod.on('data', (chunk) => socket.send(Buffer.concat([Buffer.of(0), chunk]))).on('close', () => socket.close());
    socket.on('message', (message: Buffer) => pod.write(message.subarray(1))).on('close', () => pod.destroy());
  });
  const port = await listen(t, server);
  const disconnect = () => sockets.clients.forEach((socket) => socket.terminate());
  t.teardown(disconnect);
  return { port, urls, disconnect };
}
