import type { Clock } from '../lib/async/clock.ts';
import { freeTurn, hasTime } from '../lib/async/turns.ts';
import type { JsonParts } from '../lib/codec/json.ts';
import type { Change } from '../lib/kube/item.ts';
import type { Sink } from '../workspaces/sources/merged-watch.ts';
import type { Positions } from '../workspaces/sources/source.ts';
import type { WatchProgress } from './activity.ts';
import type { Collection } from './collection.ts';
import type { EventStream } from './event-stream.ts';
import { EventRenderer, hidesObjects } from './render.ts';

const initialEventsEnd = { 'k8s.io/initial-events-end': 'true' };
/** A watch of more sources than this pauses between bookmarks, and for longer the more it has. */
const fewSources = 16;
const bookmarkPauseMs = (sources: number): number => Math.min(sources * 10, 2000);

export interface EventSinkOptions {
  bookmarks: boolean;
  clock: Clock;
  signal: AbortSignal;
  onEvents: (count: number, now: number) => void;
}

/** Turns a merged watch's changes and positions into the client's events and bookmarks. */
export class EventSink implements Sink {
  readonly #collection: Collection;
  readonly #stream: EventStream;
  readonly #bookmarks: boolean;
  readonly #renderer: EventRenderer;
  readonly #clock: Clock;
  readonly #signal: AbortSignal;
  readonly #onEvents: EventSinkOptions['onEvents'];
  #events = 0;
  #lastEventAt = 0;
  /** Where the client stands, if it is owed a bookmark. */
  #unmarked: Positions | undefined;
  #isPausing = false;

  constructor(collection: Collection, stream: EventStream, { bookmarks, clock, signal, onEvents }: EventSinkOptions) {
    this.#clock = clock;
    this.#signal = signal;
    this.#onEvents = onEvents;
    this.#collection = collection;
    this.#stream = stream;
    this.#bookmarks = bookmarks;
    this.#renderer = new EventRenderer(collection.kind, collection.query.form, hidesObjects(collection.request));
  }

  get hasSent(): boolean {
    return this.#events > 0;
  }

  progress(): WatchProgress {
    const { readers = new Set<never>(), ownWatches = 0 } = this.#collection.query.cache?.sharing ?? {};
    const now = this.#clock.now();
    // Nothing more is sent to a full stream, so what waits there is at least as old as the last event.
    let oldest = this.hasSent && this.#stream.isFull() ? this.#lastEventAt : now;
    for (const { oldestUnreadAt = now } of readers) oldest = Math.min(oldest, oldestUnreadAt);
    return {
      events: this.#events,
      bytes: this.#stream.bytes,
      lagMs: now - oldest,
      shared: readers.size === 0 ? 'no' : ownWatches > 0 ? 'partly' : 'yes',
    };
  }

  ready(signal: AbortSignal): Promise<void> {
    return hasTime(this.#clock)
      ? this.#stream.ready(signal)
      : freeTurn(this.#clock).then(() => this.#stream.ready(signal));
  }

  cutOff(): void {
    this.#stream.cutOff();
  }

  send(changes: readonly Change[], positions?: Positions): void {
    const { translateOut } = this.#collection;
    const events: JsonParts[] = [];
    for (const { type, item } of changes) {
      const shown = translateOut(item);
      if (shown) events.push(this.#renderer.change(type, shown));
    }
    if (events.length > 0) {
      this.#events += events.length;
      this.#lastEventAt = this.#clock.now();
      this.#onEvents(events.length, this.#lastEventAt);
    }
    this.#unmarked = this.#bookmarks ? positions : undefined;
    // A cursor costs as much as there are sources. So of many batches in a row, only the first and the last get one.
    const sources = positions?.size ?? 0;
    const isLong = changes.length > 0 && sources > fewSources;
    const bookmark = isLong && this.#isPausing ? undefined : this.#takeBookmark();
    if (isLong && !this.#isPausing) this.#pauseBookmarks(bookmarkPauseMs(sources));
    if (events.length > 0 || bookmark) this.#stream.send(events, bookmark);
    else if (changes.length === 0) this.#stream.keepAlive();
  }

  #takeBookmark(): JsonParts | undefined {
    const positions = this.#unmarked;
    this.#unmarked = undefined;
    return positions && this.#renderer.bookmark(this.#collection.cursors.write(positions));
  }

  #pauseBookmarks(ms: number): void {
    this.#isPausing = true;
    this.#clock.after(ms, () => {
      this.#isPausing = false;
      if (this.#unmarked && !this.#signal.aborted) this.send([], this.#unmarked);
    });
  }

  endInitialEvents(positions: Positions): void {
    this.#stream.send([this.#renderer.bookmark(this.#collection.cursors.write(positions), initialEventsEnd)]);
  }
}
