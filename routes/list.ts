import { forEachSlice } from '../lib/async/slices.ts';
import { mediaTypes } from '../lib/kube/body.ts';
import { badParameter, expired, invalid } from '../lib/kube/errors.ts';
import type { Item } from '../lib/kube/item.ts';
import { hasCode } from '../lib/kube/status.ts';
import type { CollectionPlan } from '../views/view.ts';
import { Snapshot } from '../workspaces/sources/merged-list.ts';
import { type Collection, countParameter, openCollection } from './collection.ts';
import { hidesObjects, ListRenderer } from './render.ts';
import type { RequestContext } from './request-context.ts';

/** How often a list that names no version is started again after a 410. */
const freshTries = 3;

export async function list(context: RequestContext, plan: CollectionPlan): Promise<void> {
  const collection = await openCollection(context, plan);
  const limit = countParameter(plan.request, 'limit');
  const pinned = pinnedSnapshot(collection, limit);
  if (pinned) return write(context, collection, pinned);

  for (let tries = 1; ; tries++) {
    try {
      return await write(
        context,
        collection,
        await Snapshot.take(collection.sources.value, { ...collection.snapshotOptions, limit }, context.signal),
      );
    } catch (error) {
      // A grant shrank under the list. The client named no version, so none can be too old for it.
      if (!hasCode(error, 410) || context.response.begun || tries === freshTries) throw error;
    }
  }
}

/** The snapshot that the client names, if it does. Any other version is satisfied by the latest. */
function pinnedSnapshot({ request, cursors, sources }: Collection, limit: number | undefined): Snapshot | undefined {
  const [token, version, match] = ['continue', 'resourceVersion', 'resourceVersionMatch'].map((name) =>
    request.query.get(name),
  );
  if (
    match &&
    (!version || (match !== 'Exact' && match !== 'NotOlderThan') || (match === 'Exact' && version === '0'))
  ) {
    throw invalid('resourceVersionMatch', 'it must be Exact or NotOlderThan, with a resourceVersion');
  }
  if (request.query.has('sendInitialEvents')) throw invalid('sendInitialEvents', 'it is only for a watch');
  if (version && !/^\d+$/.test(version)) throw badParameter('resourceVersion', version, 'it must be a number');
  if (token) {
    const start = cursors.readPage(token);
    if (!start) throw expired('version', 'the continue token is damaged, or belongs to another list');
    return new Snapshot(sources.value, start, limit);
  }
  if (match !== 'Exact') return undefined;
  const positions = cursors.read(version ?? '');
  if (!positions) throw expired('version', "only a list's own resourceVersion can be read exactly across workspaces");
  return new Snapshot(sources.value, { positions, index: 0 }, limit);
}

async function write(
  { response, signal }: RequestContext,
  { request, kind, query, cursors, translateOut, showsAll }: Collection,
  snapshot: Snapshot,
): Promise<void> {
  const renderer = new ListRenderer(kind, query.form, hidesObjects(request));
  // The headers wait for the first item, so that an earlier failure can still be a Status.
  const begin = (): void => {
    if (response.begun) return;
    response.warn(snapshot.warnings);
    response.begin(200, { 'content-type': mediaTypes.json });
    response.write(renderer.start(snapshot.listKind));
  };
  const writeSlice = (slice: readonly Item[]): void => {
    const items = slice.map((item) => translateOut(item)).filter((item) => item !== undefined);
    if (items.length === 0) return;
    begin();
    response.write(renderer.items(items));
  };
  // A function of its own, so that the loop refers to no item while it waits.
  const writePage = (page: Iterable<Item>): Promise<void> => forEachSlice(page, writeSlice);
  for await (const page of snapshot.pages(signal, () => response.cutOff())) {
    await writePage(page);
    await response.ready(signal);
    signal.throwIfAborted();
  }
  begin();
  const metadata = {
    resourceVersion: cursors.write(snapshot.positions),
    continue: snapshot.next && cursors.writePage(snapshot.next),
    remainingItemCount: showsAll ? snapshot.remainingItemCount : undefined,
  };
  response.write(renderer.end(metadata, snapshot.columns));
  response.end();
}
