/** The TLS port: HTTP/2 and HTTP/1.1, upgrades, and an orderly stop. */
import { randomUUID } from 'node:crypto';
import { type IncomingMessage, ServerResponse, STATUS_CODES } from 'node:http';
import type { Http2ServerRequest, Http2ServerResponse, ServerHttp2Session } from 'node:http2';
import type { AddressInfo, Socket } from 'node:net';
import { fastify } from 'fastify';
import { type Clock, Lifetime, within } from '../lib/async/clock.ts';
import { badHttp, tooLarge } from '../lib/kube/errors.ts';
import { LiveValue } from '../lib/async/live.ts';
import type { Upgrade } from '../lib/kube/resource.ts';
import { SettingsError } from '../config/settings-error.ts';
import { messageOf, StatusError } from '../lib/kube/status.ts';
import type { KeyPair } from './certificates.ts';
import { cleanUpSession } from './http2-session.ts';
import type { Exchange } from './stages/order.ts';

export interface ListenerOptions {
  host: string;
  port: number;
  certificate: KeyPair;
  clientCa?: string;
  maxHeaderBytes: number;
  clock: Clock;
  stopping: AbortSignal;
  handle(exchange: Exchange): Promise<void>;
}

export interface Listener {
  port: number;
  /** Takes no more connections, lets the requests under way finish for a while, and then cuts the rest. */
  close(): Promise<void>;
}

const graceMs = 10_000;

export async function listen(options: ListenerOptions): Promise<Listener> {
  const { host, port, certificate, clientCa, maxHeaderBytes, clock, stopping } = options;
  const upgrades = new WeakMap<object, Upgrade>();
  const underWay = new LiveValue(0);
  const countDown = (): void => underWay.set(underWay.value - 1);
  const sockets = new Set<Socket>();
  const sessions = new Set<ServerHttp2Session>();

  const app = fastify({
    http2: true,
    // Fastify's own would also close a session whose watches are merely quiet.
    http2SessionTimeout: 0,
    https: {
      ...certificate,
      allowHTTP1: true,
      // Node sets this only for HTTP/2. Without it, an event can wait 40 ms for the one before to be acknowledged.
      noDelay: true,
      ca: clientCa,
      requestCert: clientCa !== undefined,
      rejectUnauthorized: false,
      // Past this, HTTP/2 resets the stream without a word. Up to it, the gateway can say what is wrong.
      settings: { maxHeaderListSize: 2 * maxHeaderBytes, maxConcurrentStreams: 1000 },
    },
    genReqId: () => randomUUID(),
    // The gateway has its own parser, so the router sees only which of its routes is meant.
    rewriteUrl: ({ url }) => (/^\/(livez|readyz)(\?|$)/.test(url) ? url : '/'),
    clientErrorHandler: (error, socket) => refuseOnSocket(socket, unreadable(error.code, maxHeaderBytes)),
  });
  Object.assign(app.server, { maxHeaderSize: maxHeaderBytes });

  app.get('/livez', async () => 'ok');
  app.get('/readyz', async (_request, reply) => (stopping.aborted ? reply.code(503).send('stopping') : 'ok'));
  // A hook and not a handler: it must come before Fastify looks at the method or the body.
  app.addHook('onRequest', (request, reply, next) => {
    if (request.url !== '/' && (request.method === 'GET' || request.method === 'HEAD')) return next();
    reply.hijack();
    const { id } = request;
    const raw = request.raw as unknown as IncomingMessage;
    raw.url = request.originalUrl;
    const response = reply.raw as unknown as ServerResponse;
    const lifetime = new Lifetime().defer(countDown);
    const end = (): void => lifetime.end();
    underWay.set(underWay.value + 1);
    response.on('close', end).on('error', end);
    if (headerBytes(raw) <= maxHeaderBytes)
      return void options.handle({ id, request: raw, response, upgrade: upgrades.get(raw), signal: lifetime.signal });
    const { code, headers, status } = unreadable('HPE_HEADER_OVERFLOW', maxHeaderBytes);
    response.writeHead(code, { ...headers, 'audit-id': id }).end(JSON.stringify(status));
  });

  // Node hands an upgrade its bare socket. With a response of its own, it takes the same way as any request.
  app.server.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
    const response = new ServerResponse(request);
    response.shouldKeepAlive = false;
    // A tunnel's pipes and owners add up to more than Node's ten listeners.
    socket.setMaxListeners(0);
    socket.on('error', () => socket.destroy()).on('drain', () => response.emit('drain'));
    try {
      response.assignSocket(socket);
    } catch {
      // It was pipelined behind a request whose answer still has the socket.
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
      const closed = app.close();
      for (const session of sessions) session.close();
      await within(clock, graceMs, underWay, (count) => count === 0, new Lifetime().signal);
      // HTTP/2 reports a stream closed before its last frame has left, and then closes its session by itself.
      const lastBytes = new Lifetime().endAfter(clock, sessions.size > 0 ? 1000 : 0).defer(() => {
        for (const socket of sockets) socket.destroy();
      });
      await closed;
      lastBytes.end();
    },
  };
}

const headerBytes = ({ rawHeaders }: IncomingMessage): number => rawHeaders.reduce((sum, text) => sum + text.length, 0);

function unreadable(code: string, maxHeaderBytes: number): StatusError {
  if (code === 'ERR_HTTP_REQUEST_TIMEOUT') return badHttp(408, 'it came too slowly');
  if (code !== 'HPE_HEADER_OVERFLOW') return badHttp(400, 'it is not HTTP');
  return new StatusError(431, tooLarge('The size of the URL and headers', maxHeaderBytes, 'maxHeaderBytes').message);
}

function refuseOnSocket(socket: Socket, { code, status }: StatusError): void {
  if (!socket.writable) return;
  const body = JSON.stringify(status);
  const head = `HTTP/1.1 ${code} ${STATUS_CODES[code]}\r\ncontent-type: application/json\r\ncontent-length: ${Buffer.byteLength(body)}\r\nconnection: close`;
  // Closing with the client's bytes unread would reset the connection before it has read the answer.
  socket.end(`${head}\r\n\r\n${body}`).setTimeout(1000, () => socket.destroy());
}
