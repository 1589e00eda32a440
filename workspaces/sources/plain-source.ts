/** The layers below the grants: sources whose positions are just the upstream's resource versions. */
import { expired } from '../../lib/kube/errors.ts';
import type { Item } from '../../lib/kube/item.ts';
import { eachPage } from '../../upstream/list-watch.ts';
import { type Absence, type Batch, type Chunk, isAbsent, type Page, pageSize, type Position } from './source.ts';

export interface PlainChunk extends Chunk {
  items: Item[];
}

export interface PlainBatch extends Batch {
  position: Position;
}

/** The watch cache sends a large difference in parts. */
export interface SharedBatch extends Batch {
  position: Position | 'unsettled';
}

/** What a source may use to ask its upstream less often. */
export interface WatchHints {
  /** The position is from a list that the upstream has just answered, so it cannot be behind that. */
  isJustListed?: boolean;
  /** How long the watch may last, in place of a heartbeat. The caller then ends one that goes silent. */
  seconds?: number;
}

export interface PlainSource<B extends SharedBatch = PlainBatch> {
  readonly key: string;
  list(page: Page, signal: AbortSignal): Promise<PlainChunk | Absence>;
  watch(from: Position, signal: AbortSignal, hints?: WatchHints): AsyncGenerator<B, void>;
}

export type SharedSource = PlainSource<SharedBatch>;

/** All pages of a source at exactly `version`, or of its latest state. Throws 410 if it does not serve the resource. */
export function pagesAt(
  source: SharedSource,
  version: string | undefined,
  signal: AbortSignal,
): AsyncGenerator<PlainChunk> {
  let at: Position | undefined = version === undefined ? undefined : [version];
  return eachPage(async (token) => {
    const chunk = await source.list({ limit: pageSize, at, continue: token }, signal);
    if (isAbsent(chunk)) throw expired('grant', 'a grant has changed');
    at = chunk.position;
    return chunk;
  });
}

/** All objects of a source at exactly this version. */
export async function* itemsAt(source: SharedSource, version: string, signal: AbortSignal): AsyncGenerator<Item> {
  for await (const { items } of pagesAt(source, version, signal)) yield* items;
}
