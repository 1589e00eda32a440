/**
 * A source for a small, cluster-scoped collection whose server can only list it whole: with no selectors, pages,
 * versions or events. A position is a digest of the objects' versions, so it means the same on every replica.
 */
import { sleep } from '../../lib/async/clock.ts';
import { parseAnswerJson } from '../../lib/codec/json-answer.ts';
import { mediaTypeOf } from '../../lib/kube/accept.ts';
import { badParameter, expired, unavailable } from '../../lib/kube/errors.ts';
import { type Change, type Item, labelsOf, metaText } from '../../lib/kube/item.ts';
import { pathOf, resourceName, type WorkspaceId } from '../../lib/kube/resource.ts';
import { matchesLabels, parseLabelSelector } from '../../lib/kube/selectors.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { columnsOf, isTable, rowsOf } from '../../lib/kube/table.ts';
import { isDenial } from '../../upstream/denial.ts';
import { readObject } from '../../upstream/read-object.ts';
import { asUnavailable, send, type Upstream } from '../../upstream/upstream.ts';
import { type Batch, type Chunk, fingerprint, type ListQuery, type Source } from '../sources/source.ts';

export interface PolledSourceOptions {
  key: string;
  workspace: WorkspaceId;
  /** Asked before each read, since the collection may move to another server. */
  upstream: () => Upstream;
  query: ListQuery;
  pollMs: number;
}

type Whole = Pick<Chunk, 'listKind' | 'columns'> & { items: Item[] };

const nameOf = ({ object }: Item): string => metaText(object, 'name') ?? '';
const uidOf = ({ object }: Item): string => metaText(object, 'uid') ?? '';
const versionOf = (item: Item): string => `${uidOf(item)} ${metaText(item.object, 'resourceVersion')}`;

export function polledSource({ key, workspace, upstream, query, pollMs }: PolledSourceOptions): Source {
  const isSelected = selection(query);

  /** With `digest`, it throws 410 unless the state is still that one. */
  async function read(signal: AbortSignal, digest?: string): Promise<Whole & { digest: string }> {
    const { items: all, listKind, columns } = await readWhole(upstream(), workspace, query, signal);
    const items = all.filter(isSelected).sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1));
    const state = { items, listKind, columns, digest: `1${fingerprint(items.map(versionOf).join(), 17)}` };
    if (digest !== undefined && digest !== state.digest)
      throw expired('upstream', `the ${resourceName(query.kind)} have changed`);
    return state;
  }

  return {
    key,
    async list({ limit, at, continue: token }, signal) {
      const { items: all, digest, ...described } = await read(signal, at?.[0]);
      const start = Number(token ?? 0);
      const items = all.slice(start, start + limit);
      const next = start + limit < all.length ? String(start + limit) : undefined;
      return { ...described, position: [digest], continue: next, size: items.length, items };
    },
    async *watch([digest], signal): AsyncGenerator<Batch> {
      let held = await read(signal, digest);
      yield { changes: [], position: [digest] };
      for (;;) {
        await sleep(upstream().clock, pollMs, signal);
        signal.throwIfAborted();
        const latest = await read(signal);
        if (latest.digest !== held.digest)
          yield { changes: difference(held.items, latest.items), position: [latest.digest] };
        held = latest;
      }
    },
  };
}

/** Not through `readPage`, which refuses a list that has no metadata. */
async function readWhole(
  upstream: Upstream,
  workspace: WorkspaceId,
  { kind: { group, version, resource }, form, headers, wholeObjects }: ListQuery,
  signal: AbortSignal,
): Promise<Whole> {
  const path = pathOf(
    { group, version, resource },
    new URLSearchParams(wholeObjects ? { includeObject: 'Object' } : {}),
  );
  const request = { method: 'GET', path, headers: { ...headers, accept: mediaTypeOf(form, 'list') }, isBulk: true };
  try {
    const list = await parseAnswerJson(
      await readObject(upstream, await send(upstream, request, signal), unavailable, signal),
    );
    const columns = columnsOf(list);
    const entries = isTable(list)
      ? rowsOf(list, columns)
      : list
          .get('items')
          ?.items()
          .map((object) => ({ object }));
    if (!entries) throw new SyntaxError('its answer is not a list');
    return { items: entries.map((entry) => ({ workspace, ...entry })), listKind: list.get('kind')?.text(), columns };
  } catch (error) {
    signal.throwIfAborted();
    // The resource is served only while it has an object.
    if (hasCode(error, 404)) return { items: [] };
    const isCallersOwn = isDenial(upstream, error) || (upstream.as && hasCode(error, 401));
    throw isCallersOwn ? error : asUnavailable(upstream, error);
  }
}

function selection({ kind, labelSelector, fields }: ListQuery): (item: Item) => boolean {
  const requirements = parseLabelSelector(labelSelector);
  const other = fields.find(({ field }) => field !== 'metadata.name');
  if (other)
    throw badParameter('fieldSelector', other.field, `${resourceName(kind)} can be selected only by metadata.name`);
  return (item) =>
    matchesLabels(requirements, labelsOf(item.object)) &&
    fields.every(({ equal, value }) => (nameOf(item) === value) === equal);
}

/** Deletions come first, as another object may have taken a name. */
function difference(before: readonly Item[], after: readonly Item[]): Change[] {
  const versions = new Map(before.map((item) => [uidOf(item), versionOf(item)]));
  const remaining = new Set(after.map(uidOf));
  return [
    ...before.filter((item) => !remaining.has(uidOf(item))).map((item): Change => ({ type: 'DELETED', item })),
    ...after
      .filter((item) => versions.get(uidOf(item)) !== versionOf(item))
      .map((item): Change => ({ type: versions.has(uidOf(item)) ? 'MODIFIED' : 'ADDED', item })),
  ];
}
