/** The ways in which a scripted member can misbehave. */
import { Readable } from 'node:stream';
import type { Asked } from './server.ts';

/** Answers a GET, or leaves it to `serve`. */
type Fault = (asked: Asked, serve: () => void) => void;

const opening = '{"kind":"ConfigMapList","apiVersion":"v1","metadata":{"resourceVersion":"1"},"items":[';

const onLists =
  (answer: (asked: Asked) => void): Fault =>
  (asked, serve) =>
    asked.path.endsWith('/configmaps') && !asked.query.has('watch') ? answer(asked) : serve();

function* endlessList(): Generator<string | Buffer> {
  yield opening;
  const items = Buffer.from(`{"metadata":{"name":"again"},"data":{"a":"${'x'.repeat(2000)}"}},`.repeat(32));
  for (;;) yield items;
}

export const faults = {
  none: (_asked, serve) => serve(),
  endless: onLists(({ response }) => Readable.from(endlessList(), { objectMode: false }).pipe(response)),
} satisfies Record<string, Fault>;

export type FaultName = keyof typeof faults;
