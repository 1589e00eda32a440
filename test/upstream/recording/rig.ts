/** A recorder and a replayer with no gateway and no server, so that a test decides the order of everything. */
import { PassThrough } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Test } from 'tap';
import { Lifetime, systemClock } from '../../../lib/async/clock.ts';
import { type Headers, readAll, type Reply, streamOf } from '../../../upstream/message.ts';
import { Recorder } from '../../../upstream/recording/recorder.ts';
import { Replayer } from '../../../upstream/recording/replayer.ts';
import type { IgnoreRule } from '../../../upstream/recording/rules.ts';
import type { InterceptedRequest } from '../../../upstream/server.ts';
import { VirtualClock } from '../../workspaces/sources/model/virtual-clock.ts';

export const MAPS = '/api/v1/namespaces/default/configmaps';

export interface Sent {
  body?: unknown;
  headers?: Headers;
  token?: string;
  origin?: string;
}

const bytesOf = (body: unknown) =>
  Buffer.isBuffer(body) ? body : Buffer.from(typeof body === 'string' ? body : JSON.stringify(body));

export const object = (name: string, version: number) => ({
  metadata: { name, uid: name, resourceVersion: String(version) },
});
export const list = (version: number, ...items: object[]) => ({
  metadata: { resourceVersion: String(version) },
  items,
});

/** `line` is a method and a path. */
function intercepted(line: string, sent: Sent, signal: AbortSignal, forward: () => Promise<Reply>): InterceptedRequest {
  const [method, path] = line.split(' ') as [string, string];
  const { body, headers, token, origin = 'https://one.test' } = sent;
  const endless = /watch=true|\/log$/.test(path);
  const request = { method, path, headers, endless, body: body === undefined ? undefined : bytesOf(body) };
  return { origin, request, token, signal, forward };
}

export function recording() {
  const recorder = new Recorder(systemClock, () => {});
  const { signal } = new Lifetime();
  return {
    recorder,
    /** Gives what the gateway got. */
    async exchange(line: string, answer: unknown, sent: Sent & { code?: number; replyHeaders?: Headers } = {}) {
      const forward = async () => ({ code: sent.code ?? 200, headers: sent.replyHeaders ?? {}, body: bytesOf(answer) });
      return String(await readAll((await recorder.interceptor(intercepted(line, sent, signal, forward))).body));
    },
    /** Opens a watch, and gives a function that sends an event on it. */
    async watch(path: string) {
      const body = new PassThrough();
      const reply = await recorder.interceptor(
        intercepted(`GET ${path}`, {}, signal, async () => ({ code: 200, headers: {}, body })),
      );
      const chunks = streamOf(reply)[Symbol.asyncIterator]();
      return async (type: string, object: object) => {
        body.write(`${JSON.stringify({ type, object })}\n`);
        await chunks.next();
      };
    },
  };
}

export function replaying(t: Test, { recorder }: { recorder: Pick<Recorder, 'exchanges'> }, rules: IgnoreRule[] = []) {
  const clock = new VirtualClock();
  const replayer = new Replayer(recorder.exchanges, clock, rules);
  const lifetime = new Lifetime();
  t.teardown(() => lifetime.end());
  const interceptor = (line: string, sent: Sent = {}) =>
    replayer.interceptor(
      intercepted(line, sent, lifetime.signal, () => Promise.reject(new Error('a replay sends nothing'))),
    );

  /** Lets all happen that needs no timer. */
  async function settle() {
    for (let turns = 0; turns < 20; turns++) await nextTurn();
  }

  return {
    report: () => replayer.report.value,
    send: async (line: string, sent?: Sent) => {
      const { code, body } = await interceptor(line, sent);
      const text = String(await readAll(body));
      return { code, body: text.startsWith('{') ? JSON.parse(text) : text };
    },
    /** Opens a watch, and gives a function that tells all that it has had. */
    watch: async (path: string, sent?: Sent) => {
      const seen: string[] = [];
      streamOf(await interceptor(`GET ${path}`, sent))
        .on('data', (line) => {
          const { type, object } = JSON.parse(line);
          seen.push(`${type} ${object.metadata?.name ?? object.code}`);
        })
        .on('end', () => seen.push('end'));
      return () => settle().then(() => [...seen]);
    },
    /** Waits out the replay's patience. */
    standStill: () => settle().then(() => clock.advance(6000)),
  };
}
