/** The ways in which a scripted member can misbehave. */
import { Readable } from 'node:stream';
import { aggregatedMediaType } from '../../lib/kube/accept.ts';
import type { Asked } from './server.ts';

/** Answers a GET, `/readyz` included, or leaves it to `serve`. */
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

function drip({ response }: Asked): void {
  response.write(opening);
  const timer = setInterval(() => response.write(' '), 10_000);
  response.once('close', () => clearInterval(timer));
}

function emptyPage({ query, response }: Asked): void {
  const metadata = { resourceVersion: '1', continue: String(Number(query.get('continue')) + 1) };
  response.end(JSON.stringify({ kind: 'ConfigMapList', apiVersion: 'v1', metadata, items: [] }));
}

/** Aggregated discovery of 400,000 kinds, in 400 groups. */
function* manyKinds(): Generator<string> {
  yield '{"kind":"APIGroupDiscoveryList","items":[';
  const resources = Array.from({ length: 1000 }, (_, index) => ({
    resource: `kind${index}s`,
    responseKind: { kind: `Kind${index}` },
    scope: 'Namespaced',
    verbs: ['get', 'list', 'watch'],
  }));
  const versions = JSON.stringify([{ version: 'v1', resources }]);
  for (let group = 0; group < 400; group++)
    yield `${group > 0 ? ',' : ''}{"metadata":{"name":"group${group}.example.com"},"versions":${versions}}`;
  yield ']}';
}

const listOf = (items: string): string => `${opening}${items}]}`;
const numbered = (count: number, print: (index: number) => string): string =>
  Array.from({ length: count }, (_, index) => print(index)).join(',');
const dense = (data: string): string => `{"metadata":{"name":"dense","namespace":"team-0","uid":"1"},"data":${data}}`;

/** The body is made once, because the other members share this process. */
function answering(make: () => string): Fault {
  let body: Buffer | undefined;
  return onLists(({ response }) => response.end((body ??= Buffer.from(make()))));
}

export const faults = {
  none: (_asked, serve) => serve(),
  endless: onLists(({ response }) => Readable.from(endlessList(), { objectMode: false }).pipe(response)),
  drip: onLists(drip),
  emptyPages: onLists(emptyPage),
  /** Like a process that is stopped, it answers not even `/readyz`. */
  paused: () => {},
  manyKinds: ({ path, response }, serve) =>
    path === '/apis'
      ? Readable.from(manyKinds()).pipe(response.writeHead(200, { 'content-type': aggregatedMediaType('v2') }))
      : serve(),
  ignoresLimit: answering(() =>
    listOf(
      numbered(
        30_000,
        (index) =>
          `{"metadata":{"name":"o${index}","namespace":"team-0","uid":"${index}"},"data":{"a":"${'x'.repeat(900)}"}}`,
      ),
    ),
  ),
  manyValues: answering(() => listOf(dense(`[${numbered(1_500_000, () => '0')}]`))),
  manyKeys: answering(() => listOf(dense(`{${numbered(1_000_000, (index) => `"${index}":0`)}}`))),
} satisfies Record<string, Fault>;

export type FaultName = keyof typeof faults;
