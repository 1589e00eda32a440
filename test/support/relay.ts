import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import type { Test } from 'tap';

/** A TCP relay on loopback, through which a test breaks the network to one server. TLS passes through untouched. */
export interface Relay {
  /** The server's URL, with the relay's port. */
  url: string;
  /** How many clients are connected now. */
  readonly connections: number;
  /** Resets every connection, and each new one, until `restore`. */
  cut(): void;
  /** Holds back all bytes and closes, in both directions and on new connections too, until `restore`. */
  mute(): void;
  /** Forwards again, starting with whatever was held back. */
  restore(): void;
}

/** Starts a relay in front of the server at `url`, until the test ends. */
export async function startRelay(t: Pick<Test, 'teardown'>, url: string): Promise<Relay> {
  const target = new URL(url);
  const clients = new Set<Socket>();
  let state: 'open' | 'cut' | 'muted' = 'open';
  const held: (() => void)[] = [];

  // A muted relay keeps reading, unlike a paused socket, so that it notices a client that gives up.
  function pass(step: () => void): void {
    if (state === 'muted') held.push(step);
    else step();
  }

  function forward(from: Socket, to: Socket): void {
    from.on('data', (bytes) => pass(() => to.write(bytes) || from.pause()));
    to.on('drain', () => from.resume());
    from.on('error', () => pass(() => to.destroy()));
    from.on('close', () => pass(() => to.destroySoon()));
  }

  function enter(next: typeof state): void {
    state = next;
    if (next === 'muted') return;
    if (next === 'cut') for (const client of clients) client.resetAndDestroy();
    for (const step of held.splice(0)) step();
  }

  const server = createServer({ noDelay: true }, (client) => {
    if (state === 'cut') return void client.resetAndDestroy();
    const upstream = connect({ host: target.hostname, port: Number(target.port), noDelay: true });
    clients.add(client);
    client.on('close', () => clients.delete(client));
    forward(client, upstream);
    forward(upstream, client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => {
    enter('cut');
    server.close();
  });

  const { port } = server.address() as AddressInfo;
  return {
    url: `${target.protocol}//127.0.0.1:${port}${target.pathname.replace(/\/$/, '')}`,
    get connections() {
      return clients.size;
    },
    cut: () => enter('cut'),
    mute: () => enter('muted'),
    restore: () => enter('open'),
  };
}
