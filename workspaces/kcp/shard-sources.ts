/** Lists and watches on shards' wildcard endpoints: one stream for all the members of a shard. */
import { fanOut } from '../../lib/async/fan-out.ts';
import { derive, type Live } from '../../lib/async/live.ts';
import { asObjects } from '../../lib/kube/accept.ts';
import { annotationOf, type Item, metaText, pathAnnotation } from '../../lib/kube/item.ts';
import type { Location } from '../../lib/kube/resource.ts';
import { type Upstream, upstreamKey } from '../../upstream/upstream.ts';
import type { Member, WildcardReader } from '../membership.ts';
import { sharedSource } from '../sources/cache/shared-source.ts';
import { withName } from '../sources/member-source.ts';
import type { PlainSource, SharedSource } from '../sources/plain-source.ts';
import {
  type Batch,
  isAbsent,
  type ListQuery,
  pageSize,
  type Position,
  type Source,
  sourceKey,
} from '../sources/source.ts';
import { UpstreamSource, type UpstreamSourceOptions } from '../sources/upstream-source.ts';
import { overlapping } from './overlapping-watch.ts';
import type { Shard } from './shard.ts';
import type { ShardState } from './shards.ts';

type States = Live<readonly ShardState<unknown>[]>;

export const shardKey = (shard: Shard): string => sourceKey(upstreamKey(shard.wildcard));

/** The state of a shard. One that left and came back is the same shard. */
export const stateOf = <T>(states: readonly ShardState<T>[], { wildcard }: Shard): ShardState<T> | undefined =>
  states.find(
    ({ shard }) => shard.wildcard.server === wildcard.server && shard.wildcard.basePath === wildcard.basePath,
  );

/** One source for each shard, made anew each time that the shard comes to be listed. */
export function perShard(states: States, make: (shard: Shard) => Source): Live<readonly Source[]> {
  let known = new Map<Shard, Source>();
  return derive(states, (current) => {
    known = new Map(current.map(({ shard }) => [shard, known.get(shard) ?? make(shard)]));
    return [...known.values()];
  });
}

export const shardSource = (
  shard: Shard,
  query: ListQuery,
  reader: WildcardReader,
  upstream?: Upstream,
): SharedSource => sharedSource(optionsFor(shard, query, reader, upstream));

/** kcp refuses a namespace in a wildcard's path, and finds nothing for one in a selector. So the gateway filters by namespace. */
function optionsFor(
  shard: Shard,
  query: ListQuery,
  reader: WildcardReader,
  upstream = shard.wildcard,
): UpstreamSourceOptions {
  const terms = query.fields.filter(({ field }) => field === 'metadata.namespace');
  if (query.namespace !== undefined) terms.push({ field: 'metadata.namespace', equal: true, value: query.namespace });
  const keep = ({ workspace, object }: Item): boolean =>
    reader.sees({ id: workspace, path: reader.ignoresPaths ? undefined : annotationOf(object, pathAnnotation) }) &&
    terms.every(({ equal, value }) => ((metaText(object, 'namespace') ?? '') === value) === equal);
  const fields = query.fields.filter((term) => !terms.includes(term));
  return {
    key: shardKey(shard),
    upstream: { ...upstream, as: reader.as },
    query: { ...query, namespace: undefined, fields },
    keep,
    keptNamespace: terms.find(({ equal }) => equal)?.value,
  };
}

/** A stream that was idle this long before it closed had caught up, and was not cut off by kcp for being slow. */
const caughtUpMs = 100;
/** How much longer than a heartbeat a stream stays open if it gets no successor: time for its shard to leave the list. */
const overlapSeconds = 5;

function withoutGaps(options: UpstreamSourceOptions): PlainSource {
  const { key, query, upstream } = options;
  const heartbeatSeconds = query.heartbeatSeconds + overlapSeconds;
  const source = new UpstreamSource({ ...options, query: { ...query, heartbeatSeconds } });
  const renewal = { clock: upstream.clock, everyMs: query.heartbeatSeconds * 1000 };
  return {
    key,
    list: (page, signal) => source.list(page, signal),
    watch: (from, signal) => overlapping(source, from, renewal, signal),
  };
}

/**
 * An export's own kinds on one shard. kcp deletes their objects before a workspace leaves, so they need no grant filter.
 *
 * When its last member leaves, a shard goes from the list and refuses new requests, while the last `DELETED` events may
 * still be on their way. The open stream is read to its end: if kcp closes it while it is idle, all of them have arrived.
 */
export function exportedKindSource(shard: Shard, query: ListQuery, reader: WildcardReader, states: States): Source {
  const { clock } = shard.wildcard;
  const options = optionsFor(shard, query, reader);
  const source = sharedSource(options, withoutGaps);
  const isListed = (): boolean => stateOf(states.value, shard) !== undefined;
  // A shard that gains a member after having none is listed again seconds before it serves the kind.
  const isUnserved = async (signal: AbortSignal): Promise<boolean> => {
    const head = await new UpstreamSource(options).list({ limit: 1 }, signal);
    return isAbsent(head) && head.refusal?.code === 404;
  };
  return {
    key: source.key,
    list: (page, signal) => source.list(page, signal),
    async *watch(from: Position, signal: AbortSignal): AsyncGenerator<Batch> {
      let waitingSince = clock.now();
      let hasLeft = !isListed();
      const unsubscribe = states.subscribe(() => (hasLeft ||= !isListed()));
      try {
        for await (const batch of source.watch(from, signal)) {
          yield batch;
          if (batch.changes.length > 0) waitingSince = clock.now();
        }
      } finally {
        unsubscribe();
      }
      if (hasLeft && clock.now() - waitingSince >= caughtUpMs && (await isUnserved(signal)))
        yield { changes: [], position: 'gone' };
    },
  };
}

/** A query of the gateway's own, which needs no discovery. */
export function plainQuery({ group, version, resource, namespace }: Location): ListQuery {
  const kind = {
    group,
    version,
    resource,
    kind: '',
    singular: '',
    namespaced: namespace !== undefined,
    verbs: [],
    subresources: [],
  };
  return {
    kind,
    verb: 'list',
    namespace,
    labelSelector: '',
    fields: [],
    form: asObjects,
    wholeObjects: false,
    headers: {},
    heartbeatSeconds: 0,
  };
}

export const gatewayReader: WildcardReader = { as: undefined, sees: () => true };

/** Asks each shard once who has an object of this name. Where that fails, each of its members has to be asked. */
export async function holdersOf(
  states: States,
  location: Location,
  signal: AbortSignal,
): Promise<(member: Member) => boolean> {
  const query: ListQuery = {
    ...withName(plainQuery(location), location.name ?? ''),
    form: { as: 'PartialObjectMetadata', version: 'v1' },
  };
  const ask = async ({ shard }: ShardState<unknown>): Promise<(member: Member) => boolean> => {
    const chunk = await shardSource(shard, query, gatewayReader)
      .list({ limit: pageSize }, signal)
      .catch(() => undefined);
    if (!chunk || isAbsent(chunk) || chunk.continue) return ({ upstream }) => upstream.server === shard.wildcard.server;
    const holders = new Set(chunk.items.map(({ workspace }) => workspace));
    return ({ id }) => holders.has(id);
  };
  const tests = await fanOut(states.value, ask, signal);
  return (member) => tests.some((test) => test(member));
}
