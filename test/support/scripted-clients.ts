/** The ways to open a watch that `Client` lacks, and short forms of what comes back. */
import { once } from 'node:events';
import { connect } from 'node:http2';
import { get } from 'node:https';
import { PassThrough, type Readable } from 'node:stream';
import { WebSocket } from 'ws';
import type { Client, Target } from './client.ts';
import type { KubeObject } from './objects.ts';
import { Watch, type WatchEvent } from './watch.ts';

export const protocols = ['HTTP/1.1', 'HTTP/2', 'WebSocket'] as const;
export type Protocol = (typeof protocols)[number];

/** A GET on a connection of its own. Nothing is taken from the network until `body` is read. Closing it hangs up. */
export async function openStream({ url, ca, token }: Target, protocol: Protocol, path: string): Promise<Readable> {
  const address = new URL(url.replace(/\/$/, '') + path);
  const headers = { authorization: `Bearer ${token}` };
  if (protocol === 'HTTP/1.1') return (await once(get(address, { ca, headers, agent: false }), 'response'))[0];
  if (protocol === 'HTTP/2') {
    const session = connect(address.origin, { ca }).on('error', () => {});
    const stream = session.request({ ':path': address.pathname + address.search, ...headers });
    await once(stream, 'response');
    return stream.once('close', () => session.destroy());
  }

  const socket = new WebSocket(address, { ca, headers });
  const lines = new PassThrough().on('drain', () => socket.resume()).once('close', () => socket.terminate());
  // Parsing proves that a message is one whole event.
  socket.on(
    'message',
    (text: Buffer) => lines.write(`${JSON.stringify(JSON.parse(String(text)))}\n`) || socket.pause(),
  );
  socket.on('close', (code) => (code === 1000 ? lines.end() : lines.destroy()));
  await once(socket, 'open');
  return lines;
}

/** `path` has a query. */
export const watchOver = async ({ target }: Client, protocol: Protocol, path: string): Promise<Watch> =>
  new Watch({}, await openStream(target, protocol, `${path}&watch=true`));

/** The path of a watch with bookmarks that goes on from a list or a bookmark. */
export const after = (path: string, { metadata }: KubeObject): string =>
  `${path}${path.includes('?') ? '&' : '?'}allowWatchBookmarks=true&resourceVersion=${metadata.resourceVersion}`;

export const WATCH_LIST = 'sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true';

export const namesIn = ({ items }: Pick<KubeObject, 'items'>): string[] =>
  items.map(({ metadata }) => metadata.name).sort();

export const isBookmark = ({ type }: WatchEvent): boolean => type === 'BOOKMARK';

export const about = (name: string) => (event: WatchEvent) => event.object.metadata?.name === name;

/** All but the bookmarks, as `ADDED fern` or `ERROR 410`. */
export const story = ({ events }: Watch): string[] =>
  events
    .filter((event) => !isBookmark(event))
    .map(({ type, object }) => `${type} ${object.metadata.name ?? String(object.code)}`);
