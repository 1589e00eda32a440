import { once } from 'node:events';
import { createSecureServer, type Http2ServerRequest, type Http2ServerResponse } from 'node:http2';
import type { AddressInfo, Socket } from 'node:net';
import { json } from 'node:stream/consumers';
import { StatusError } from '../../lib/kube/status.ts';
import { type Counts, countsPath, type Order, ordersPath, type Setup } from './script.ts';

export interface Asked {
  path: string;
  query: URLSearchParams;
  request: Http2ServerRequest;
  response: Http2ServerResponse;
}

/** One port of an upstream. */
export interface Port {
  /** Answers a GET. */
  serve(asked: Asked): void;
  /** Sees each GET first, and calls `answer` to have it answered as usual. */
  intercept?(asked: Asked, answer: () => void): void;
  openWatches?(): number;
  obey?(order: Order): void | Promise<void>;
}

export function refuse({ path, response }: Asked, code = 404): void {
  response.writeHead(code).end(JSON.stringify(new StatusError(code, `the script refuses ${path}`).status));
}

/** The token may read everything. */
const rulesReview = JSON.stringify({
  status: {
    resourceRules: [{ verbs: ['get', 'list', 'watch'], apiGroups: ['*'], resources: ['*'] }],
    incomplete: false,
  },
});

/** Of each port of this process, in the order of `listen`. */
const allCounts: (() => Counts)[] = [];

/** Serves HTTP/2 and 1.1 over TLS, to the one token. Resolves with its URL. */
export async function listen({ tls, token }: Setup, port: Port): Promise<string> {
  const counts = { requests: 0, connections: 0 };
  allCounts.push(() => ({ ...counts, watches: port.openWatches?.() }));

  function get(asked: Asked): void {
    const { path, response } = asked;
    if (path.endsWith('/readyz')) response.end('ok');
    else if (path.endsWith('/version')) response.end('{"major":"1","minor":"34","gitVersion":"v1.34.0"}');
    else port.serve(asked);
  }

  async function answer(request: Http2ServerRequest, response: Http2ServerResponse): Promise<void> {
    const [path = '', search] = request.url.split('?');
    const asked = { path, query: new URLSearchParams(search), request, response };
    response.setHeader('content-type', 'application/json');
    if (path !== ordersPath && path !== countsPath) counts.requests++;
    if (request.headers.authorization !== `Bearer ${token}`) refuse(asked, 401);
    else if (path === countsPath) response.end(JSON.stringify(allCounts.map((read) => read())));
    else if (request.method === 'GET' && port.intercept) port.intercept(asked, () => get(asked));
    else if (request.method === 'GET') get(asked);
    else if (path.endsWith('/selfsubjectrulesreviews')) request.resume().once('end', () => response.end(rulesReview));
    else if (path !== ordersPath || !port.obey) refuse(asked, 405);
    else {
      await port.obey((await json(request)) as Order);
      response.end('{}');
    }
  }

  const server = createSecureServer(
    // Node would reset streams once 10 MB wait to be sent. An API server has no such limit.
    { ...tls, allowHTTP1: true, noDelay: true, maxSessionMemory: 4096 },
    (request, response) => void answer(request, response),
  );
  let open = 0;
  server.on('connection', (socket: Socket) => {
    counts.connections = Math.max(counts.connections, ++open);
    socket.once('close', () => open--);
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  return `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
