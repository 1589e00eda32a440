/** Waits for a child process's server to become ready. */
import { setTimeout as delay } from 'node:timers/promises';
import { Client } from 'undici';
import { type Child, describeExit, logTail } from './child.ts';
import type { ServerAccess } from './kubeconfig.ts';

export interface ReadinessOptions {
  /** Programs that the server cannot do without. The wait fails as soon as one of them ends. */
  needs?: Child[];
  timeoutMs: number;
  signal?: AbortSignal;
}

const POLL_MS = 100;
const PROBE_TIMEOUT_MS = 5_000;

/** Polls until `probe` returns a value. Throws with the log's tail if a program exits or time runs out. */
export async function untilReady<T>(
  server: Child,
  probe: () => Promise<T | false | undefined>,
  { needs = [], timeoutMs, signal }: ReadinessOptions,
): Promise<T> {
  const ended: { child: Child; exit: number | string }[] = [];
  for (const child of [...needs, server]) void child.exited.then((exit) => ended.push({ child, exit }));

  const deadline = performance.now() + timeoutMs;
  while (performance.now() < deadline) {
    signal?.throwIfAborted();
    const result = await probe();
    if (ended[0]) throw await startFailure(ended[0].child, `${describeExit(ended[0].exit)} before it was ready`);
    if (result) return result;
    await delay(POLL_MS);
  }
  throw await startFailure(server, `was not ready after ${timeoutMs / 1000} s`);
}

/** Whether a GET of each path, below the server's URL, is answered with 200. */
export async function respondsOk(
  { url, ca, token }: ServerAccess,
  paths: string[],
  signal?: AbortSignal,
): Promise<boolean> {
  const { origin, pathname } = new URL(url);
  const client = new Client(origin, { connect: { ca, timeout: PROBE_TIMEOUT_MS }, headersTimeout: PROBE_TIMEOUT_MS });
  try {
    for (const path of paths) {
      const { statusCode, body } = await client.request({
        method: 'GET',
        path: pathname.replace(/\/$/, '') + path,
        headers: { authorization: `Bearer ${token}` },
        signal,
      });
      await body.dump();
      if (statusCode !== 200) return false;
    }
    return true;
  } catch {
    return false;
  } finally {
    await client.destroy();
  }
}

async function startFailure(child: Child, what: string): Promise<Error> {
  return new Error(`${child.title} ${what}. Its log ends: ${await logTail(child)}. All of it is in ${child.log}.`);
}
