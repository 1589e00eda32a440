import { Lifetime } from '../lib/async/clock.ts';
import { expired, invalid } from '../lib/kube/errors.ts';
import type { Change, Item } from '../lib/kube/item.ts';
import { type ApiRequest, isObjectVersion } from '../lib/kube/resource.ts';
import type { Standing, Trail } from '../workspaces/sources/trail.ts';
import { formatEndpoint } from '../workspaces/virtual/address.ts';
import { hasCode, StatusError } from '../lib/kube/status.ts';
import { isTrue } from '../lib/kube/url.ts';
import type { CollectionPlan } from '../views/view.ts';
import { Snapshot } from '../workspaces/sources/merged-list.ts';
import { mergeWatches } from '../workspaces/sources/merged-watch.ts';
import type { Positions } from '../workspaces/sources/source.ts';
import { type Collection, countParameter, openCollection } from './collection.ts';
import { hashOf } from './document.ts';
import { EventSink } from './event-sink.ts';
import { type EventStream, HttpEvents, webSocketEvents } from './event-stream.ts';
import { eventOf } from './render.ts';
import type { RequestContext } from './request-context.ts';

/** The headers are held back this long at most, so that an early failure can still be an HTTP error. */
const refusalWindowMs = 400;
/** The longest that a watch lasts, as on an API server. The client's next one is authorized afresh. */
const longestSeconds = 3600;

export async function watch(context: RequestContext, plan: CollectionPlan): Promise<void> {
  const { response, virtualWorkspace } = context;
  const { settings, metrics, clock, activity } = context.services;
  const { request } = plan;
  const seconds = Math.min(countParameter(request, 'timeoutSeconds') ?? longestSeconds, longestSeconds);
  const start = startOf(request);
  const collection = await openCollection(context, plan);
  const stream = request.upgrade ? webSocketEvents(response, request.upgrade) : new HttpEvents(response);
  // kubectl would print a bookmark in a Table as if it were an object.
  const forcesBookmarks = settings.alwaysBookmarks && collection.query.form.as !== 'Table';
  const bookmarks = isTrue(request.query.get('allowWatchBookmarks')) || forcesBookmarks;

  const lifetime = new Lifetime(context.closing)
    .endAfter(clock, seconds * 1000)
    .endWhen(virtualWorkspace.isDeleted, Boolean);
  const sink = new EventSink(collection, stream, {
    bookmarks,
    clock,
    signal: lifetime.signal,
    onEvents: (count, now) => activity.eventsSent(context.caller, count, now),
  });
  if (collection.query.cache) collection.query.cache.sharing = { readers: new Set(), ownWatches: 0 };
  context.progress = () => sink.progress();
  try {
    await follow(context, collection, { stream, sink }, start, lifetime.signal);
    if (virtualWorkspace.isDeleted.value) throw expired('member', 'the virtual workspace was deleted');
  } catch (error) {
    const endsInStream =
      lifetime.signal.aborted || hasCode(error, 410) || (error instanceof StatusError && response.begun);
    if (!endsInStream) throw error;
    // kube-rs retries an HTTP 410 for ever and kopf dies of any other ERROR event, so a watch ends with this one or none.
    const end = hasCode(error, 410)
      ? error
      : sink.hasSent
        ? expired('upstream', 'the initial events broke off')
        : undefined;
    if (end && !context.signal.aborted) {
      metrics.expired(end);
      activity.failedLate(context, end);
      stream.send([eventOf('ERROR', end.status)]);
    }
  } finally {
    lifetime.end();
  }
  stream.close();
}

/** Finds where the client stands, and sends all that happens from there. */
async function follow(
  context: RequestContext,
  collection: Collection,
  { stream, sink }: { stream: EventStream; sink: EventSink },
  start: Start,
  signal: AbortSignal,
): Promise<void> {
  const { clock, trails } = context.services;
  const { cursors, sources, single, snapshotOptions } = collection;
  const subject = subjectOf(context, collection);
  // A route with one source resumes from an event's version upstream.
  const trail = cursors.hasPlainVersions ? undefined : trails.open(subject, signal);
  // The Warning about a skipped source is a header, so with that option the headers wait for the list.
  const cancelOpen = snapshotOptions.skipUnavailable ? undefined : clock.after(refusalWindowMs, () => stream.open());
  try {
    const {
      positions,
      furthest = new Map(),
      event,
    } = typeof start === 'object'
      ? resume(collection, start.version, () => trails.resume(subject, start.version))
      : { positions: await begin(context, collection, { sink, trail }, start, signal) };
    trail?.start({ positions, furthest }, event);
    stream.open();
    // Not awaited, so that an open watch does not hold all that it took to start it.
    return mergeWatches(sources, positions, sink, { clock, single, trail, onDown: noteDown(context) }, signal);
  } finally {
    cancelOpen?.();
  }
}

const noteDown =
  ({ id, services }: RequestContext) =>
  ({ message }: StatusError): void => {
    services.metrics.sourceFailed();
    services.log.debug({ reqId: id, reason: message }, 'a source of a watch is down');
  };

/** `streamed`: the objects and then the bookmark that ends them. `objects`: without that bookmark. */
type Start = 'streamed' | 'objects' | 'now' | { version: string };

function startOf({ query }: ApiRequest): Start {
  const version = query.get('resourceVersion');
  const initial = query.get('sendInitialEvents');
  if (initial === null ? query.get('resourceVersionMatch') : query.get('resourceVersionMatch') !== 'NotOlderThan') {
    throw invalid('resourceVersionMatch', 'on a watch it goes with sendInitialEvents, and must be NotOlderThan');
  }
  if (isTrue(initial)) return 'streamed';
  if (version && version !== '0') return { version };
  return initial === null ? 'objects' : 'now';
}

/** What a client's watches have in common from one connection to the next. */
function subjectOf({ raw, address, request }: RequestContext, { query, coverage }: Collection): string {
  const selectors = ['labelSelector', 'fieldSelector'].map((name) => request?.query.get(name) ?? '');
  const { group, version, resource } = query.kind;
  const client = [query.caller, raw.socket.remoteAddress, query.headers['user-agent']];
  const place = [formatEndpoint(address.endpoint), address.view, coverage.one?.id];
  // A hash, since the client chooses how long some of these are.
  return hashOf(JSON.stringify([client, place, group, version, resource, request?.namespace, selectors]));
}

/** Where a watch goes on from a cursor, or else from the version of an event that `afterEvent` knows. */
function resume(
  { cursors }: Collection,
  version: string,
  afterEvent: () => Standing | undefined,
): Partial<Standing> & { positions: Positions; event?: string } {
  const positions = cursors.read(version);
  if (positions) return { positions };
  const standing = isObjectVersion(version) ? afterEvent() : undefined;
  if (standing) return { ...standing, event: version };
  throw expired(
    'version',
    'a watch across workspaces resumes from the resourceVersion of its list, of a bookmark or, where that is certain, of its last event',
  );
}

/** Always starts with a list. An upstream's own initial events come in no order that gives a position to resume from. */
async function begin(
  { response }: RequestContext,
  { sources, snapshotOptions }: Collection,
  { sink, trail }: { sink: EventSink; trail: Trail | undefined },
  start: Start,
  signal: AbortSignal,
): Promise<Positions> {
  const snapshot = await Snapshot.take(
    sources.value,
    { ...snapshotOptions, limit: start === 'now' ? 1 : undefined },
    signal,
  );
  response.warn(snapshot.warnings);
  // A function of its own, so that the loop refers to no item while it waits.
  const sendPage = (page: Iterable<Item>): void => {
    const changes = Array.from(page, (item): Change => ({ type: 'ADDED', item }));
    trail?.addListed(changes);
    sink.send(changes);
  };
  if (start === 'now') snapshot.close();
  for await (const page of start === 'now' ? [] : snapshot.pages(signal, () => sink.cutOff())) {
    sendPage(page);
    await sink.ready(signal);
    signal.throwIfAborted();
  }
  if (start === 'streamed') sink.endInitialEvents(snapshot.positions);
  else sink.send([], snapshot.positions);
  return snapshot.positions;
}
