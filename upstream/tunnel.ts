/** Carries protocol upgrades: exec, attach, port-forward, and WebSockets through the proxy subresource. */
import type { Agent, IncomingHttpHeaders } from 'node:http';
import { type Duplex, PassThrough, pipeline } from 'node:stream';
import { createProxyServer } from 'http-proxy-3';
import type { Pool } from 'undici';
import { Lifetime } from '../lib/async/clock.ts';
import type { Upgrade } from '../lib/kube/resource.ts';
import type { Headers, Reply } from './message.ts';

interface Target {
  origin: string;
  pool: Pool;
  agent: Agent;
  /** How long the server may take to agree or decline. The pool has the same limit. */
  timeoutMs: number;
}

interface Handshake {
  method: string;
  path: string;
  headers: Headers;
}

/**
 * Asks upstream to switch protocols. If it agrees, the two sockets are joined until either closes or `signal` aborts.
 * If it declines, its answer is returned and nothing has been written to the client.
 */
export function openTunnel(
  target: Target,
  handshake: Handshake,
  upgrade: Upgrade,
  signal: AbortSignal,
): Promise<Reply> {
  signal.throwIfAborted();
  const isWebSocket = handshake.method === 'GET' && upgrade.protocol.toLowerCase() === 'websocket';
  return (isWebSocket ? openWebSocket : openOther)(target, handshake, upgrade, signal);
}

const switched = (): Reply => ({ code: 101, headers: {}, body: Buffer.alloc(0) });

function closeTogether(client: Duplex, upstream: Duplex, signal: AbortSignal): void {
  const lifetime = new Lifetime(signal).defer(() => client.destroy()).defer(() => upstream.destroy());
  client.once('close', () => lifetime.end());
  upstream.once('close', () => client.end(() => lifetime.end()));
}

function openWebSocket(
  { origin, agent, timeoutMs }: Target,
  { path, headers }: Handshake,
  upgrade: Upgrade,
  signal: AbortSignal,
): Promise<Reply> {
  const { request, socket, head } = upgrade;
  // http-proxy-3 forwards the client's request object, so its headers are replaced with those meant for the upstream.
  const given = Object.entries(headers).filter(([, value]) => value !== undefined);
  request.headers = {
    ...(Object.fromEntries(given) as IncomingHttpHeaders),
    connection: 'Upgrade',
    upgrade: 'websocket',
  };
  request.url = path;
  const proxy = createProxyServer({
    target: origin,
    agent,
    changeOrigin: true,
    toProxy: true,
  });

  return new Promise((resolve, reject) => {
    // http-proxy-3 emits the errors of the client's socket, and throws them if there is no listener.
    proxy.on('error', reject);
    proxy.on('open', (upstream) => {
      closeTogether(socket, upstream, signal);
      resolve(switched());
    });
    proxy.on('proxyReqWs', (outgoing) => {
      new Lifetime(signal).defer(() => outgoing.destroy());
      const deadline = setTimeout(() => outgoing.destroy(new Error('it did not answer the upgrade')), timeoutMs);
      for (const event of ['upgrade', 'close']) outgoing.once(event, () => clearTimeout(deadline));
      // http-proxy-3 adds listeners after this event that would write a refusal straight to the client. Replace them.
      queueMicrotask(() => {
        outgoing.removeAllListeners('error').on('error', reject);
        outgoing
          .removeAllListeners('response')
          .on('response', (body) => resolve({ code: body.statusCode ?? 502, headers: body.headers, body }));
      });
    });
    proxy.ws(request, socket, head, {}, reject);
  });
}

/** http-proxy-3 resets anything but a WebSocket, so SPDY goes through undici. */
function openOther(
  { pool }: Target,
  handshake: Handshake,
  { protocol, socket, head }: Upgrade,
  signal: AbortSignal,
): Promise<Reply> {
  return new Promise((resolve, reject) => {
    const body = new PassThrough().on('error', () => {});
    pool.dispatch(
      { ...handshake, upgrade: protocol },
      {
        onRequestStart(controller) {
          new Lifetime(signal).defer(() => controller.abort(new Error('the client left')));
        },
        onRequestUpgrade(_controller, _code, headers, upstream) {
          const lines = Object.entries(headers).flatMap(([name, value]) =>
            [value ?? []].flat().map((one) => `${name}: ${one}\r\n`),
          );
          socket.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join('')}\r\n`);
          upstream.write(head);
          closeTogether(socket, upstream, signal);
          pipeline(socket, upstream, socket, () => {});
          resolve(switched());
        },
        onResponseStart(controller, code, headers) {
          body.on('drain', () => controller.resume());
          resolve({ code, headers, body });
        },
        onResponseData(controller, chunk) {
          if (!body.write(chunk)) controller.pause();
        },
        onResponseEnd: () => body.end(),
        onResponseError(_controller, error) {
          body.destroy(error);
          reject(error);
        },
      },
    );
  });
}
