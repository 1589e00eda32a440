/** Reserves loopback ports, safely across processes. */
import { randomInt } from 'node:crypto';
import { createServer, type Server } from 'node:net';

/** A free port on 127.0.0.1 that no other caller of `reservePort`, in any process, gets until it is released. */
export interface ReservedPort {
  port: number;
  /** The port that this process listens on until the release. */
  lock: number;
  release(): void;
}

// Below the ephemeral range, so that no outgoing connection takes a port while its server starts or restarts.
const FIRST_PORT = 20_000;
const PAIRS = 5_000;
const ATTEMPTS = 200;

/**
 * Ports go in pairs: listening on the even one is the lock on the odd one, which is handed out.
 * The kernel makes that lock exclusive between processes, and frees it when its holder dies.
 */
export async function reservePort(): Promise<ReservedPort> {
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const port = FIRST_PORT + 2 * randomInt(PAIRS) + 1;
    const lock = await tryListen(port - 1);
    if (!lock) continue;
    if (await isFree(port)) return { port, lock: port - 1, release: () => void lock.close() };
    lock.close();
  }
  throw new Error(`Found no free port on 127.0.0.1 from ${FIRST_PORT} to ${FIRST_PORT + 2 * PAIRS}. Free some.`);
}

export async function isFree(port: number): Promise<boolean> {
  const probe = await tryListen(port);
  if (probe) await new Promise((closed) => probe.close(closed));
  return probe !== undefined;
}

function tryListen(port: number): Promise<Server | undefined> {
  return new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy()).unref();
    server.once('error', () => resolve(undefined));
    server.listen(port, '127.0.0.1', () => resolve(server));
  });
}
