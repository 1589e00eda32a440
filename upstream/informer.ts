import type { ZodType } from 'zod';
import { sleep } from '../lib/async/clock.ts';
import { type Live, LiveValue } from '../lib/async/live.ts';
import { backoff } from '../lib/async/retry.ts';
import { forEachSlice } from '../lib/async/slices.ts';
import type { JsonNode } from '../lib/codec/json.ts';
import { mediaTypeOf } from '../lib/kube/accept.ts';
import { mediaTypes } from '../lib/kube/body.ts';
import { metaText } from '../lib/kube/item.ts';
import type { KubeObject } from '../lib/kube/kcp-shapes.ts';
import { type GroupVersionResource, pathOf, resourceName } from '../lib/kube/resource.ts';
import { hasCode, messageOf } from '../lib/kube/status.ts';
import type { Log } from '../lib/log.ts';
import { reportAnswer, reportIfFault } from './health.ts';
import { type PageRequest, readPage } from './list-page.ts';
import { eachPage, Watch } from './list-watch.ts';
import { type Revision, Store } from './store.ts';
import type { Upstream } from './upstream.ts';

/** An informer's view of a collection. A resource that is not installed counts as an empty collection. */
export interface InformerState<T, Objects = readonly T[]> {
  /** The last state seen, which is kept during a failure. Missing until the first list. */
  objects?: Objects;
  /** The resource version at which a list gives just these objects. */
  version?: string;
  /** Why the state may be stale. */
  failure?: string;
  /** Set if that failure is a 403. */
  forbidden?: true;
}

export interface InformerOptions {
  /** Follows just the object of this name. */
  name?: string;
  /** An object that does not have this shape counts as missing. */
  shape?: ZodType;
  /** Each new failure is logged here. */
  log?: Log;
  /** Follows just the objects that match. */
  labelSelector?: string;
  /** The pause after a 403, for a resource that the gateway need not have the right to read. */
  forbiddenRetryMs?: number;
  /** Further query parameters, for each list and watch. */
  parameters?: Record<string, string>;
  /** Reads only the objects' metadata. */
  metadataOnly?: boolean;
  /** The server is a gateway, whose watches resume from the cursor in a bookmark. */
  isGateway?: boolean;
  signal: AbortSignal;
}

const pageSize = 500;
/** Above the largest object that an API server stores. A larger one could take too long to parse. */
const maxObjectBytes = 4 * 2 ** 20;
const watchOptions = { timeoutSeconds: 60, deadlineMs: 75_000 };

export const metadataAccept = (shape: 'list' | 'one'): string =>
  mediaTypeOf({ as: 'PartialObjectMetadata', version: 'v1' }, shape);

/** Whether the first list has succeeded or failed. */
export const hasSyncedOrFailed = (informed: InformerState<unknown, unknown>): boolean =>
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
  /** Removes the fields that will never be read, to save memory. */
  trim?: (object: T) => T;
  /**
   * Builds the published value from the store and its latest revisions. `previous` is the last value, and missing after
   * a list.
   */
  collect: (store: Store<T>, revisions: readonly Revision<T>[], previous?: Objects) => Objects;
}

/** Like `inform`, for a collection that is too large to copy at each change. */
export function informAs<T extends KubeObject, Objects>(
  upstream: Upstream,
  resource: GroupVersionResource,
  options: InformerOptions,
  storeOptions: StoreOptions<T, Objects>,
): Live<InformerState<T, Objects>> {
  const informer = new Informer(upstream, resource, options, storeOptions);
  void informer.run();
  return informer.state;
}

class Informer<T extends KubeObject, Objects> {
  readonly state = new LiveValue<InformerState<T, Objects>>({});
  readonly #upstream: Upstream;
  readonly #resource: GroupVersionResource;
  readonly #options: InformerOptions;
  readonly #storeOptions: StoreOptions<T, Objects>;
  /** Names the informer in a report of a fault. */
  readonly #what: string;
  #store = new Store<T>(undefined);

  constructor(
    upstream: Upstream,
    resource: GroupVersionResource,
    options: InformerOptions,
    storeOptions: StoreOptions<T, Objects>,
  ) {
    this.#upstream = upstream;
    this.#resource = resource;
    this.#what = `the gateway's own watch of ${resourceName(resource)}`;
    this.#options = options;
    this.#storeOptions = storeOptions;
  }

  /** Lists again after any failure, which also covers a server that was restored from a backup. */
  async run(): Promise<void> {
    const { forbiddenRetryMs, signal } = this.#options;
    const pauseMs = (failures: number): number => (this.state.value.forbidden && forbiddenRetryMs) || backoff(failures);
    for (let failures = 0; !signal.aborted; await sleep(this.#upstream.clock, pauseMs(failures++), signal)) {
      try {
        let version = await this.#list();
        reportAnswer(this.#upstream, this.#what);
        while (version !== undefined) {
          version = await this.#watch(version);
          failures = 0;
          await sleep(this.#upstream.clock, backoff(0), signal);
        }
      } catch (error) {
        const failure = messageOf(error);
        reportIfFault(this.#upstream, this.#what, error);
        if (signal.aborted || hasCode(error, 410) || failure === this.state.value.failure) continue;
        this.#options.log?.warn(
          { upstream: this.#upstream.name, resource: this.#resource.resource, reason: failure },
          'cannot follow a resource',
        );
        const { forbidden: _before, ...state } = this.state.value;
        this.state.set({ ...state, failure, ...(hasCode(error, 403) && { forbidden: true }) });
      }
    }
  }

  #path(query: Record<string, string>): string {
    const { name, labelSelector } = this.#options;
    const parameters = new URLSearchParams({ ...this.#options.parameters, ...query });
    if (name) parameters.set('fieldSelector', `metadata.name=${name}`);
    if (labelSelector) parameters.set('labelSelector', labelSelector);
    return pathOf(this.#resource, parameters);
  }

  /** Returns the version to watch from, if the resource is served. */
  async #list(): Promise<string | undefined> {
    const store = new Store<T>(this.#options.shape);
    let version: string | undefined;
    let isFirstPage = true;
    try {
      for await (const page of eachPage((token) => this.#page(store, token))) {
        version = page.resourceVersion;
        isFirstPage = false;
      }
    } catch (error) {
      if (!hasCode(error, 404) || !isFirstPage) throw error;
      // The resource is not served. Subscribers that know it to be empty already need not be told again.
      if (this.state.value.objects && this.#store.isEmpty && !this.state.value.failure) return undefined;
    }
    this.#store = store;
    this.#publish(version, undefined);
    return version;
  }

  /** Puts one page's objects into `store`. */
  async #page(store: Store<T>, token: string | undefined): Promise<{ resourceVersion?: string; continue?: string }> {
    const { signal } = this.#options;
    const request: PageRequest = {
      what: this.#what,
      path: (parameters) => this.#path(parameters),
      headers: { accept: this.#accept('list') },
      limit: pageSize,
      continue: token,
    };
    const { list, reservation, continue: next } = await readPage(this.#upstream, request, signal);
    try {
      await forEachSlice(list.get('items')?.items() ?? [], (slice) => {
        for (const object of slice) store.put(this.#valueOf(object));
      });
      return { resourceVersion: metaText(list, 'resourceVersion'), continue: next };
    } finally {
      reservation?.release();
    }
  }

  /** Applies the events of one watch request, and returns the version to watch from next. */
  async #watch(from: string): Promise<string> {
    const watch = new Watch(this.#upstream, from, this.#options.signal);
    const headers = { accept: this.#accept('one') };
    try {
      for await (const batch of await watch.open({
        ...watchOptions,
        headers,
        path: (parameters) => this.#path(parameters),
      })) {
        let changed = false;
        watch.read(batch, (type, object) => {
          if (type === 'BOOKMARK') {
            if (this.#options.isGateway) watch.version = metaText(object, 'resourceVersion') ?? watch.version;
            return;
          }
          if (type === 'DELETED') this.#store.remove(this.#valueOf(object));
          else this.#store.put(this.#valueOf(object));
          changed = true;
        });
        watch.throwIfFailed();
        if (changed) this.#publish(watch.version, this.state.value.objects);
      }
      return watch.version;
    } finally {
      watch.close();
    }
  }

  #accept(shape: 'list' | 'one'): string {
    return this.#options.metadataOnly ? metadataAccept(shape) : mediaTypes.json;
  }

  #valueOf(node: JsonNode): T {
    const bytes = node.bytes();
    if (bytes.length > maxObjectBytes) throw new RangeError(`an object is larger than ${maxObjectBytes / 2 ** 20} MiB`);
    const object = JSON.parse(bytes.toString()) as T;
    return this.#storeOptions.trim?.(object) ?? object;
  }

  #publish(version: string | undefined, previous: Objects | undefined): void {
    this.state.set({
      objects: this.#storeOptions.collect(this.#store, this.#store.takeRevisions(), previous),
      version,
    });
  }
}
