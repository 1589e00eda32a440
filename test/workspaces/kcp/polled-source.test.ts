import t from 'tap';
import { systemClock } from '../../../lib/async/clock.ts';
import { type Item, metaText } from '../../../lib/kube/item.ts';
import { apiResourceSchemas } from '../../../lib/kube/kcp.ts';
import { StatusError } from '../../../lib/kube/status.ts';
import { Server } from '../../../upstream/server.ts';
import type { Upstream } from '../../../upstream/upstream.ts';
import { polledSource } from '../../../workspaces/kcp/polled-source.ts';
import { plainQuery } from '../../../workspaces/kcp/shard-sources.ts';
import type { Batch, Chunk, ListQuery } from '../../../workspaces/sources/source.ts';
import { serveHttps } from '../../auth/https.ts';

const object = (name: string, uid = name, resourceVersion = '1', labels = {}) => ({
  metadata: { name, uid, resourceVersion, labels },
});
const nameOf = (item: Item) => metaText(item.object, 'name');

/** As kcp answers: in any order, and with no metadata. */
let answer: object[] | number = [];
const { url, ca } = await serveHttps(t, (request, response) => {
  const code = typeof answer === 'number' && request.url !== '/readyz' ? answer : 200;
  response.writeHead(code, { 'content-type': 'application/json' }).end(JSON.stringify({ items: answer }));
});
const server = new Server({ origin: url, basePath: '', ca }, { timeoutMs: 10_000 });
t.teardown(() => server.close());
const { signal } = new AbortController();

const sourceOf = (query: Partial<ListQuery> = {}, upstream?: Partial<Upstream>) =>
  polledSource({
    key: '1',
    workspace: 'alpha',
    upstream: () => ({ name: 'alpha', server, basePath: '', healthPath: '', clock: systemClock, ...upstream }),
    query: { ...plainQuery(apiResourceSchemas), ...query },
    pollMs: 1,
  });
const list = async (page: object = {}, query?: Partial<ListQuery>) =>
  (await sourceOf(query).list({ limit: 10, ...page }, signal)) as Chunk;
const namesIn = ({ items }: Chunk) => Array.from(items, nameOf);

t.test('pages are in the order of names, and of one state', async (t) => {
  answer = [object('c'), object('a'), object('b')];
  const first = await list({ limit: 2 });
  const rest = { limit: 2, at: first.position, continue: first.continue };
  answer = answer.toReversed();
  const second = await list(rest);
  t.strictSame([namesIn(first), namesIn(second), second.continue], [['a', 'b'], ['c'], undefined]);
  answer = [object('c'), object('b')];
  await t.rejects(list(rest), { code: 410 });
  await t.rejects(sourceOf().watch(first.position, signal)[Symbol.asyncIterator]().next(), { code: 410 });
});

t.test("a 403 is the caller's own, unless it is kcp's for an inactive workspace", async (t) => {
  const listRefusedWith = async (message: string) => {
    const refusing = await serveHttps(t, ({ url }, response) =>
      response.writeHead(url === '/readyz' ? 200 : 403).end(JSON.stringify(new StatusError(403, message).status)),
    );
    const own = new Server({ origin: refusing.url, basePath: '', ca: refusing.ca }, { timeoutMs: 10_000 });
    t.teardown(() => own.close());
    return sourceOf({}, { server: own, as: { token: 'caller' } }).list({ limit: 1 }, signal);
  };
  await t.rejects(listRefusedWith('access denied'), { code: 403 });
  await t.rejects(listRefusedWith('logical cluster is marked inactive'), { code: 503 });
});

t.test('selectors are applied', async (t) => {
  answer = [object('a', 'a', '1', { team: 'ours' }), object('b')];
  t.strictSame(namesIn(await list({}, { labelSelector: 'team=ours' })), ['a']);
  t.strictSame(namesIn(await list({}, { fields: [{ field: 'metadata.name', equal: false, value: 'a' }] })), ['b']);
  t.throws(() => sourceOf({ fields: [{ field: 'spec.group', equal: true, value: '' }] }), /only by metadata.name/);
});

t.test('a watch sends the difference between lists, and takes only a 404 for an empty one', async (t) => {
  answer = [object('gone'), object('replaced'), object('changed'), object('same')];
  const batches = sourceOf()
    .watch((await list()).position, signal)
    [Symbol.asyncIterator]();
  const next = async () => {
    const { changes } = (await batches.next()).value as Batch;
    return changes.map(({ type, item }) => `${type} ${nameOf(item)}`);
  };
  t.strictSame(await next(), []);
  answer = [object('replaced', 'another'), object('changed', 'changed', '2'), object('same')];
  t.strictSame(await next(), ['DELETED gone', 'DELETED replaced', 'MODIFIED changed', 'ADDED replaced']);
  answer = 404;
  t.strictSame(await next(), ['DELETED changed', 'DELETED replaced', 'DELETED same']);
  answer = 403;
  await t.rejects(next(), { code: 503 });
});
