/** The TLS port: HTTP/2 and HTTP/1.1, upgrades, and an orderly stop. */
import { randomUUID } from 'node:crypto';
import { type IncomingMessage, ServerResponse, STATUS_CODES } from 'node:http';
import type { Http2ServerRequest, Http2ServerResponse, ServerHttp2Session } from 'node:http2';
import type { AddressInfo, Socket } from 'node:net';
import { type FastifyInstance, fastify } from 'fastify';
import { SettingsError } from '../config/settings-error.ts';
import { aborted, type Clock, Lifetime } from '../lib/async/clock.ts';
import { Signal } from '../lib/async/signal.ts';
import { badHttp, tooLarge } from '../lib/kube/errors.ts';
import { relayPrefix } from '../lib/kube/relay-url.ts';
import type { Upgrade } from '../lib/kube/resource.ts';
import { messageOf, StatusError } from '../lib/kube/status.ts';
import { maxSessionMegabytes } from '../routes/body-writer.ts';
import type { Transport } from '../routes/request-context.ts';
import type { KeyPair } from './certificates.ts';
import { cleanUpSession } from './http2-session.ts';

declare module 'fastify' {
  interface FastifyRequest {
    transport: Transport;
  }
}

export interface ListenerOptions {
  host: string;
  port: number;
  certificate: KeyPair;
  clientCa?: string;
  maxHeaderBytes: number;
  clock: Clock;
  /** A request that matches none of its paths exactly goes to the route `/`, or to `relayPrefix` if it is under that. */
  addRoutes(app: FastifyInstance): void;
}

export interface Listener {
  port: number;
  /** Takes no more connections, lets the requests under way finish for a while, and then cuts the rest. */
  close(): Promise<void>;
}

type Answer = Pick<Http2ServerResponse, 'writableEnded'>;

const graceMs = 10_000;
/** Nearly all requests start like this, and no fixed route does. */
const usualPath = /^\/(?:apis?|clusters|flat|services)\//;

export async function listen(options: ListenerOptions): Promise<Listener> {
  const { host, port, certificate, clientCa, maxHeaderBytes, clock } = options;
  const upgrades = new WeakMap<object, Upgrade>();
  const underWay = new Map<Answer, Signal>();
  /** Made when the listener closes. */
  let drained: Lifetime | undefined;
  function end(this: Answer): void {
    const signal = underWay.get(this);
    underWay.delete(this);
    signal?.abort(Lifetime.ended);
    if (underWay.size === 0) drained?.end();
  }
  const sockets = new Set<Socket>();
  const sessions = new Set<ServerHttp2Session>();
  const fixedRoutes = new Set<string>();

  const app = fastify({
    http2: true,
    // Fastify's idle timeout would also close a session whose watches are merely quiet. See `cleanUpSession`.
    http2SessionTimeout: 0,
    https: {
      ...certificate,
      allowHTTP1: true,
      // Node sets this only for HTTP/2. Without it, an event can wait 40 ms for the one before to be acknowledged.
      noDelay: true,
      ca: clientCa,
      requestCert: clientCa !== undefined,
      rejectUnauthorized: false,
      maxSessionMemory: maxSessionMegabytes,
      // Twice our limit, so that oversized headers get a 431 and not an HTTP/2 stream reset.
      settings: { maxHeaderListSize: 2 * maxHeaderBytes, maxConcurrentStreams: 1000 },
    },
    genReqId: () => randomUUID(),
    // Kubernetes URLs are read by the `parse` stage. Fastify's router would decode and refuse some of them first.
    rewriteUrl: ({ method, url }) => {
      if (usualPath.test(url)) return '/';
      if (url.startsWith(relayPrefix)) return relayPrefix;
      return fixedRoutes.has(`${method} ${url.split('?', 1)[0]}`) ? url : '/';
    },
    clientErrorHandler: (error, socket) => refuseOnSocket(socket, unreadable(error.code, maxHeaderBytes)),
  });
  Object.assign(app.server, { maxHeaderSize: maxHeaderBytes });

  // The `readBody` stage reads bodies, once the caller is authorized. Fastify is to leave them alone.
  for (const method of app.supportedMethods) app.addHttpMethod(method, { hasBody: false, overrideExisting: true });
  app.addHook('onRoute', ({ method, url }) => void fixedRoutes.add(`${String(method)} ${url}`));
  app.decorateRequest('transport');
  app.addHook('onRequest', (request, reply, done) => {
    const signal = new Signal();
    underWay.set(reply.raw, signal);
    reply.raw.on('close', end).on('error', end);
    // Over HTTP/2, Node emits no `close` for the answer to a HEAD whose stream ends before `end` is called.
    if (request.method === 'HEAD') reply.raw.stream?.once('close', end.bind(reply.raw));
    request.raw.url = request.originalUrl;
    request.transport = { signal, upgrade: upgrades.get(request.raw) };
    done();
  });
  // Routes use only what HTTP/2 requests have in common with HTTP/1.1 ones, so they take Fastify's default types.
  options.addRoutes(app as unknown as FastifyInstance);

  // Node gives an upgrade only its socket. With a response object made for it, it passes the same hooks as any request.
  app.server.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
    const response = new ServerResponse(request);
    response.shouldKeepAlive = false;
    // A tunnel adds more than the ten listeners at which Node warns of a leak.
    socket.setMaxListeners(0);
    socket.on('error', () => socket.destroy()).on('drain', () => response.emit('drain'));
    try {
      response.assignSocket(socket);
    } catch {
      // The upgrade was pipelined behind a request whose answer still has the socket.
      return void socket.destroy();
    }
    response.once('finish', () => socket.destroySoon());
    upgrades.set(request, { protocol: request.headers.upgrade ?? '', request, socket, head });
    app.routing(request as unknown as Http2ServerRequest, response as unknown as Http2ServerResponse);
  });
  app.server.on('connection', (socket: Socket) =>
    sockets.add(socket.setKeepAlive(true, 30_000).once('close', () => sockets.delete(socket))),
  );
  app.server.on('session', (session) => {
    sessions.add(session.once('close', () => sessions.delete(session)));
    cleanUpSession(session, clock);
  });

  await app.listen({ host, port }).catch((error: NodeJS.ErrnoException) => {
    const why = error.code === 'EADDRINUSE' ? 'another program has that port' : messageOf(error);
    throw new SettingsError(`Cannot listen on ${host}:${port}: ${why}. Choose another address with --listen.`);
  });

  return {
    port: (app.server.address() as AddressInfo).port,
    async close() {
      // Node takes a connection for idle once its answer has been ended, and would cut off what has not left yet.
      const { server } = app as unknown as FastifyInstance;
      const closeIdle = server.closeIdleConnections.bind(server);
      server.closeIdleConnections = (): void => {
        if (![...underWay.keys()].some(({ writableEnded }) => writableEnded)) closeIdle();
      };
      const closed = app.close();
      for (const session of sessions) session.close();
      drained = new Lifetime();
      if (underWay.size > 0) await aborted(drained.endAfter(clock, graceMs).signal);
      // HTTP/2 reports a stream closed before its last frame has left, and then closes its session by itself.
      const lastBytes = new Lifetime().endAfter(clock, sessions.size > 0 ? 1000 : 0).defer(() => {
        for (const socket of sockets) socket.destroy();
      });
      await closed;
      lastBytes.end();
    },
  };
}

function unreadable(code: string, maxHeaderBytes: number): StatusError {
  if (code === 'ERR_HTTP_REQUEST_TIMEOUT') return badHttp(408, 'it came too slowly');
  if (code !== 'HPE_HEADER_OVERFLOW') return badHttp(400, 'it is not HTTP');
  return headersTooLarge(maxHeaderBytes);
}

export const headersTooLarge = (maxHeaderBytes: number): StatusError =>
  new StatusError(431, tooLarge('The size of the URL and headers', maxHeaderBytes, 'maxHeaderBytes').message);

function refuseOnSocket(socket: Socket, { code, status }: StatusError): void {
  if (!socket.writable) return;
  const body = JSON.stringify(status);
  const head = `HTTP/1.1 ${code} ${STATUS_CODES[code]}\r\ncontent-type: application/json\r\ncontent-length: ${Buffer.byteLength(body)}\r\nconnection: close`;
  // Closing with the client's bytes unread would reset the connection before it has read the answer.
  socket.end(`${head}\r\n\r\n${body}`).setTimeout(1000, () => socket.destroy());
}
