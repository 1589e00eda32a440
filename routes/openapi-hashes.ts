/**
 * The `?hash=` of merged OpenAPI documents. It is made from what decides a document, so that the index can name it
 * without reading any: its kinds, and for each the gateway's own schema or the hash of the document that describes it.
 */
import { fanOut } from '../lib/async/fan-out.ts';
import type { Kind } from '../lib/kube/kinds.ts';
import { groupVersionPath } from '../lib/kube/resource.ts';
import { getJson } from '../upstream/calls.ts';
import { originOf, type Upstream } from '../upstream/upstream.ts';
import { hashOf } from './document.ts';

/** What a kind's description comes from. Undefined if that has no hash. */
export type Origin = { schema: unknown } | { hash: string } | undefined;

export const hashOfDocument = (parts: readonly { kind: Kind; origin: Origin }[]): string | undefined =>
  parts.every(({ origin }) => origin)
    ? hashOf(JSON.stringify(parts.map(({ kind, origin }) => [kind.resource, kind.subresources, origin])))
    : undefined;

interface Index {
  paths?: Record<string, { serverRelativeURL?: unknown } | null | undefined>;
}

/** Reads these servers' indexes, and returns a function that finds a document in them. One that cannot be read has none. */
export async function readIndexes(
  upstreams: ReadonlySet<Upstream>,
  signal: AbortSignal,
): Promise<(upstream: Upstream, kind: Kind) => Origin> {
  // A recording made without these requests must still replay.
  const asked = [...upstreams].filter(({ health }) => !health?.isRecorded);
  const read = async (upstream: Upstream, reading: AbortSignal): Promise<[Upstream, Index | undefined]> => [
    upstream,
    await getJson<Index | undefined>(upstream, '/openapi/v3', reading).catch(() => undefined),
  ];
  const indexes = new Map(await fanOut(asked, read, signal, originOf));
  return (upstream, kind) => {
    const url = indexes.get(upstream)?.paths?.[groupVersionPath(kind).slice(1)]?.serverRelativeURL;
    const hash = typeof url === 'string' ? /[?&]hash=(\w+)/.exec(url)?.[1] : undefined;
    return hash === undefined ? undefined : { hash };
  };
}
