import type { Http2ServerResponse } from 'node:http2';
import { type WebSocket, WebSocketServer } from 'ws';
import { Lifetime } from '../lib/async/clock.ts';
import { JsonNode, type JsonParts } from '../lib/codec/json.ts';
import { mediaTypes } from '../lib/kube/body.ts';
import type { Upgrade } from '../lib/kube/resource.ts';
import type { Response } from './response.ts';
import { joinShared } from './shared-bytes.ts';

/** Carries a watch's events, each a line of JSON. */
export interface EventStream {
  /** How much has been sent. */
  bytes: number;
  /** Whether what was sent waits for the client to take it. */
  isFull(): boolean;
  /** Sends the headers, if they are not out yet. */
  open(): void;
  /** Other watches may send the same events, but the bookmark after them is this one's own. */
  send(events: readonly JsonParts[], bookmark?: JsonParts): void;
  /** Shows proxies that the connection is in use, where the protocol can do that without an event. */
  keepAlive(): void;
  /** Resolves when the client has room for more, or `signal` aborts. */
  ready(signal: AbortSignal): Promise<void>;
  close(): void;
  /** Drops what the client has not taken, and breaks the connection. */
  cutOff(): void;
}

/** With fewer events, a write of their own would cost more than copying them. */
const minSharedEvents = 8;

export class HttpEvents implements EventStream {
  bytes = 0;
  readonly #response: Response;

  constructor(response: Response) {
    this.#response = response;
  }

  isFull(): boolean {
    return this.#response.isFull;
  }

  open(): void {
    if (this.#response.begun) return;
    this.#response.beginStream(200, { 'content-type': mediaTypes.json, 'cache-control': 'no-cache, private' });
  }

  send(events: readonly JsonParts[], bookmark?: JsonParts): void {
    this.open();
    const parts: JsonParts[number][] = [];
    for (const event of events) for (const part of event) parts.push(part);
    if (events.length < minSharedEvents) return this.#write(JsonNode.join(parts.concat(bookmark ?? [])));
    this.#write(joinShared(parts));
    if (bookmark) this.#write(JsonNode.join(bookmark));
  }

  keepAlive(): void {
    const { session } = (this.#response.raw as Partial<Pick<Http2ServerResponse, 'stream'>>).stream ?? {};
    if (session && !session.destroyed) session.ping(() => {});
  }

  ready(signal: AbortSignal): Promise<void> {
    return this.#response.ready(signal);
  }

  cutOff(): void {
    this.#response.cutOff();
  }

  close(): void {
    this.open();
    this.#response.end();
  }

  #write(bytes: Buffer): void {
    this.bytes += bytes.length;
    this.#response.write(bytes);
  }
}

/** Clients send no messages on a watch, hence the small `maxPayload`. */
const sockets = new WebSocketServer({
  noServer: true,
  clientTracking: false,
  maxPayload: 1024,
  handleProtocols: (offered) => [...offered].find((protocol) => !protocol.startsWith('base64url.bearer.')) ?? false,
});

/** One event a message, as fabric8 expects. */
export function webSocketEvents(response: Response, { request, socket, head }: Upgrade): EventStream {
  let webSocket: WebSocket | undefined;
  const open = (): void => {
    if (response.begun) return;
    sockets.handleUpgrade(request, socket, head, (accepted) => {
      webSocket = accepted.on('error', () => socket.destroy());
    });
    response.hijack(webSocket ? 101 : 400);
  };
  return {
    bytes: 0,
    isFull: () => socket.writableNeedDrain,
    open,
    send(events, bookmark) {
      open();
      for (const event of bookmark ? [...events, bookmark] : events) {
        const message = JsonNode.join(event);
        this.bytes += message.length;
        webSocket?.send(message, { binary: false });
      }
    },
    keepAlive: () => webSocket?.ping(),
    cutOff: () => void socket.destroy(),
    async ready(signal) {
      if (!socket.writableNeedDrain) return;
      await new Promise<void>((resolve) => {
        const waiting = new Lifetime(signal).defer(resolve);
        const drained = (): void => waiting.end();
        socket.once('drain', drained);
        waiting.defer(() => socket.off('drain', drained));
      });
    },
    close() {
      open();
      webSocket?.close(1000);
    },
  };
}
