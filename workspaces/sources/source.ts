/** The interface that every layer of a merged list or watch implements, and the values that pass between the layers. */
import { createHash } from 'node:crypto';
import type { Form } from '../../lib/kube/accept.ts';
import type { Change, Column, Item } from '../../lib/kube/item.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import type { FieldRequirement } from '../../lib/kube/selectors.ts';
import { StatusError } from '../../lib/kube/status.ts';
import type { Reservation } from '../../upstream/budget.ts';
import type { HistoryReader } from './cache/history-reader.ts';
import type { WatchCache } from './cache/watch-cache.ts';
import type { CrdNames } from './crd-names.ts';

/** What a list or a watch asks of every source. */
export interface ListQuery {
  kind: Kind;
  verb: 'list' | 'watch';
  namespace?: string;
  labelSelector: string;
  fields: readonly FieldRequirement[];
  form: Form;
  /** Table rows carry whole objects, not just their metadata. */
  wholeObjects: boolean;
  /** The client's headers that travel upstream. */
  headers: Readonly<Record<string, string>>;
  /** How long each upstream watch is asked to last. */
  heartbeatSeconds: number;
  /** The `callerKey` of whoever asks. Missing for the gateway's own queries. */
  caller?: string;
  /** Without it, every request goes upstream. */
  cache?: CacheUse;
  crdNames?: CrdNames;
}

/** What one list or watch may take from the watch cache. */
export interface CacheUse {
  store: WatchCache;
  /** Set if a state that is not the newest will do. Empty: any state. Else only the sources named here. */
  notOlderThan?: Positions;
  /** A source that is down gives its last-known objects, however old. */
  acceptsLastKnown?: boolean;
  /** Set for a watch. Its sources keep it up to date. */
  sharing?: Sharing;
}

/** How a watch reads the sources that the watch cache could hold. */
export interface Sharing {
  /** Its places in shared collections. */
  readers: Set<HistoryReader>;
  /** How many of them it watches upstream by itself. */
  ownWatches: number;
}

/** How far a client has come in one source: decimal numbers, of which the first is the upstream's resource version. */
export type Position = readonly [version: string, ...rest: string[]];

/** A position for each source that the client holds objects of, by the source's key. */
export type Positions = ReadonlyMap<string, Position>;

/** Which page of a list to read. */
export interface Page {
  /** The most objects wanted. A source may give fewer, with a continue token. */
  limit: number;
  /** Reads the state at this position, not the latest. */
  at?: Position;
  continue?: string;
  /** How many pages the reader wants at once. The more there are, the smaller each is. */
  siblings?: number;
  /** The list has not begun, so a 429 may refuse it. Otherwise it waits for memory however long the queue is. */
  mayRefuse?: boolean;
  /** Takes over the page's memory in the budget. Without it, that is given back as `list` returns. */
  keep?: (reservation: Reservation) => void;
}

/** One page of a source's list. */
export interface Chunk {
  position: Position;
  continue?: string;
  /** An upper bound on the number of items. */
  size: number;
  /** How many items follow this page, if that is known. A layer that leaves out items must leave this out too. */
  remaining?: number;
  /** Iterate once, at the moment of sending: it throws 410 if a grant has shrunk since the page was read. */
  items: Iterable<Item>;
  listKind?: string;
  columns?: readonly Column[];
  warnings?: readonly string[];
}

/** The source certainly has nothing for this caller. */
export interface Absence {
  absent: true;
  /** The upstream's 403 or 404, if it was asked. */
  refusal?: StatusError;
  warnings?: readonly string[];
}

/** The events of a watch that arrived together. */
export interface Batch {
  /**
   * Valid only until the next batch is asked for. A source may empty it then, so that a quiet watch holds no objects.
   */
  changes: readonly Change[];
  /**
   * The client's position after these changes. `unsettled`: it has part of a join or of a change of grant, which no
   * position can express, until a later batch gives one. `gone`: it holds nothing of this source any more, and the
   * stream ends.
   */
  position: Position | 'unsettled' | 'gone';
  /** The changes are the upstream's own events, and no join or difference. So each one's version is a position too. */
  isHistory?: boolean;
}

/**
 * One upstream list/watch stream, already bound to a caller, a resource, selectors and a grant. It fails with 503 when
 * it is down, 429 when it is throttled, 410 when a position cannot be served, and `RejectedBySource` for a bad request.
 */
export interface Source {
  key: string;
  /** Sources of one origin share its server, and so are asked only a few at a time. */
  origin?: string;
  list(page: Page, signal: AbortSignal): Promise<Chunk | Absence>;
  /** Yields a first batch as soon as the upstream accepts. It may end at any time, to be called again. */
  watch(from: Position, signal: AbortSignal): AsyncIterable<Batch>;
}

/**
 * One source's 4xx to the request itself. If other sources accept the same request, the fault is this source's, and the
 * 503 in `down` is reported instead.
 */
export class RejectedBySource extends StatusError {
  readonly down: StatusError;

  constructor({ status, received }: StatusError, down: StatusError) {
    super(status.code, status.message, { ...status, received });
    this.down = down;
  }
}

export const keyDigits = 11;

/** The most objects asked of an upstream at once. Fewer are asked for if they are large. */
export const pageSize = 500;

/** A hash of `text`, as exactly `digits` decimal digits. */
export const fingerprint = (text: string, digits: number): string =>
  (createHash('sha256').update(text).digest().readBigUInt64BE() % 10n ** BigInt(digits))
    .toString()
    .padStart(digits, '0');

/** A source's key in cursors. `identity` must hold everything that distinguishes it from other sources. */
export const sourceKey = (identity: string): string => fingerprint(identity, keyDigits);

export const isAbsent = (result: Omit<Chunk, 'items'> | Absence): result is Absence => 'absent' in result;
