import type { ZodType } from 'zod';
import { mediaTypes } from '../lib/kube/body.ts';
import { backoff, Lifetime, sleep } from '../lib/async/clock.ts';
import { readLines } from '../lib/codec/json-lines.ts';
import type { KubeObject } from '../lib/kube/kcp.ts';
import { LiveValue, type Live } from '../lib/async/live.ts';
import type { Log } from '../lib/log.ts';
import { type GroupVersionResource, pathOf } from '../lib/kube/resource.ts';
import { hasCode, messageOf, type Status, StatusError } from '../lib/kube/status.ts';
import { getJson, readReply } from './calls.ts';
import { streamOf } from './message.ts';
import { type Revision, Store } from './store.ts';
import { send, type Upstream } from './upstream.ts';

/** What is known of a collection. A resource that is not installed is an empty one. */
export interface InformerState<T, Objects = readonly T[]> {
  /** The last state seen, which outlasts a failure. Missing until the first list. */
  objects?: Objects;
  /** The resource version at which a list gives just these objects. */
  version?: string;
  /** Why the state may be stale. */
  failure?: string;
}

export interface InformerOptions {
  /** Follows just the object of this name. */
  name?: string;
  /** An object that does not have this shape counts as missing. */
  shape?: ZodType;
  /** Told of each new failure. */
  log?: Log;
  /** Follows just the objects that match. */
  labelSelector?: string;
  signal: AbortSignal;
}

type Event<T> = { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: T } | { type: 'ERROR'; object: Status };

/** Each watch is asked to close after this long, so one that does not has gone mute. */
const watchSeconds = 60;
const muteAfterMs = (watchSeconds + 15) * 1000;

export const isSettled = (informed: InformerState<unknown, unknown>): boolean =>
  informed.objects !== undefined || informed.failure !== undefined;

/** Keeps a copy of a small collection, across all namespaces, until `signal` aborts. */
export function inform<T extends KubeObject>(
  upstream: Upstream,
  resource: GroupVersionResource,
  options: InformerOptions,
): Live<InformerState<T>> {
  return informAs<T, readonly T[]>(upstream, resource, options, { collect: (store) => store.all() });
}

/** How the objects are kept. */
export interface StoreOptions<T extends KubeObject, Objects> {
  /** Drops what will never be read. */
  trim?: (object: T) => T;
  /** Gives the objects after these revisions. After a list, there are no `previous` ones. */
  collect: (store: Store<T>, revisions: readonly Revision<T>[], previous?: Objects) => Objects;
}

/** Like `inform`, for a collection that is too large to copy at each change. */
export function informAs<T extends KubeObject, Objects>(
  upstream: Upstream,
  resource: GroupVersionResource,
  options: InformerOptions,
  keeping: StoreOptions<T, Objects>,
): Live<InformerState<T, Objects>> {
  const informer = new Informer(upstream, resource, options, keeping);
  void informer.run();
  return informer.state;
}

class Informer<T extends KubeObject, Objects> {
  readonly state = new LiveValue<InformerState<T, Objects>>({});
  readonly #upstream: Upstream;
  readonly #resource: GroupVersionResource;
  readonly #options: InformerOptions;
  readonly #keeping: StoreOptions<T, Objects>;
  #store = new Store<T>(undefined);

  constructor(
    upstream: Upstream,
    resource: GroupVersionResource,
    options: InformerOptions,
    keeping: StoreOptions<T, Objects>,
  ) {
    this.#upstream = upstream;
    this.#resource = resource;
    this.#options = options;
    this.#keeping = keeping;
  }

  /** Lists again after any failure: that also covers a server that came back with another history. */
  async run(): Promise<void> {
    const { signal } = this.#options;
    for (let failures = 0; !signal.aborted; await sleep(this.#upstream.clock, backoff(failures++), signal)) {
      try {
        let version = await this.#list();
        while (version !== undefined) {
          version = await new Lifetime(signal)
            .endAfter(this.#upstream.clock, muteAfterMs)
            .run(this.#watch.bind(this, version));
          failures = 0;
          await sleep(this.#upstream.clock, backoff(0), signal);
        }
      } catch (error) {
        const failure = messageOf(error);
        if (signal.aborted || hasCode(error, 410) || failure === this.state.value.failure) continue;
        this.#options.log?.warn(
          { upstream: this.#upstream.name, resource: this.#resource.resource, reason: failure },
          'cannot follow a resource',
        );
        this.state.set({ ...this.state.value, failure });
      }
    }
  }

  #path(query: Record<string, string>): string {
    const { name, labelSelector } = this.#options;
    const parameters = new URLSearchParams(query);
    if (name) parameters.set('fieldSelector', `metadata.name=${name}`);
    if (labelSelector) parameters.set('labelSelector', labelSelector);
    return pathOf(this.#resource, parameters);
  }

  /** Returns the version to watch from, if the resource is served. */
  async #list(): Promise<string | undefined> {
    type List = { items: T[] | null; metadata: { resourceVersion?: string; continue?: string } };
    const store = new Store<T>(this.#options.shape);
    let metadata: List['metadata'] = {};
    try {
      do {
        const page = await getJson<List>(
          this.#upstream,
          this.#path({ limit: '500', continue: metadata.continue ?? '' }),
          this.#options.signal,
        );
        for (const object of page.items ?? []) store.put(this.#trimmed(object));
        metadata = page.metadata;
      } while (metadata.continue);
    } catch (error) {
      if (!hasCode(error, 404) || metadata.continue) throw error;
      if (this.state.value.objects && this.#store.isEmpty && !this.state.value.failure) return undefined;
    }
    this.#store = store;
    this.#publish(metadata.resourceVersion, undefined);
    return metadata.resourceVersion;
  }

  async #watch(from: string, signal: AbortSignal): Promise<string> {
    const path = this.#path({
      watch: 'true',
      resourceVersion: from,
      allowWatchBookmarks: 'true',
      timeoutSeconds: String(watchSeconds),
    });
    const reply = await send(
      this.#upstream,
      { method: 'GET', path, headers: { accept: mediaTypes.json }, endless: true, isWatch: true },
      signal,
    );
    if (reply.code !== 200) await readReply(this.#upstream.name, reply);
    let version = from;
    for await (const lines of readLines(streamOf(reply))) {
      let changed = false;
      for (const line of lines) {
        const { type, object } = line.value() as Event<T>;
        if (type === 'ERROR') throw new StatusError(object.code, object.message);
        version = object.metadata.resourceVersion ?? version;
        if (type === 'DELETED') this.#store.remove(object);
        else if (type !== 'BOOKMARK') this.#store.put(this.#trimmed(object));
        changed ||= type !== 'BOOKMARK';
      }
      if (changed) this.#publish(version, this.state.value.objects);
    }
    return version;
  }

  #trimmed(object: T): T {
    return this.#keeping.trim?.(object) ?? object;
  }

  #publish(version: string | undefined, previous: Objects | undefined): void {
    this.state.set({ objects: this.#keeping.collect(this.#store, this.#store.takeRevisions(), previous), version });
  }
}
