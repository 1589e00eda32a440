import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import type { Condition, KubeObject } from '../../../lib/kube/kcp-shapes.ts';
import { type GroupVersionResource, pathOf } from '../../../lib/kube/resource.ts';
import { findJson, getJson, type Write, writeJson } from '../../../upstream/calls.ts';
import type { Upstream } from '../../../upstream/upstream.ts';
import { mergeConditions } from './conditions.ts';

interface Page<T> {
  items: T[] | null;
  metadata: { remainingItemCount?: number };
}

const requestsAtOnce = 8;
const fieldManager = new URLSearchParams({ fieldManager: 'wildgate-binder' });

/**
 * The binder's requests to one cluster, a few at a time, until `signal` aborts.
 * Every change is conditional on the version that it was decided from, and fails with 409 if that is stale.
 */
export class Api {
  readonly #upstream: Upstream;
  readonly #signal: AbortSignal;
  readonly #limit = pLimit(requestsAtOnce);

  constructor(upstream: Upstream, signal: AbortSignal) {
    this.#upstream = upstream;
    this.#signal = signal;
  }

  find<T>(path: string): Promise<T | undefined> {
    return this.#limit(() => findJson<T>(this.#upstream, path, this.#signal));
  }

  async list<T>(resource: GroupVersionResource, query: Record<string, string>): Promise<T[]> {
    return (await this.#page<T>(resource, query)).items ?? [];
  }

  /** How many objects the resource has, in all namespaces. */
  async count(resource: GroupVersionResource): Promise<number> {
    const { items, metadata } = await this.#page(resource, { limit: '1' });
    return (items?.length ?? 0) + (metadata.remainingItemCount ?? 0);
  }

  /** The object of this name just before its latest change. Throws 410 once etcd has compacted that version. */
  async previousVersion<T extends KubeObject>(resource: GroupVersionResource, { metadata }: T): Promise<T | undefined> {
    const [previous] = await this.list<T>(resource, {
      fieldSelector: `metadata.name=${metadata.name}`,
      resourceVersion: String(BigInt(metadata.resourceVersion ?? 0) - 1n),
      resourceVersionMatch: 'Exact',
    });
    return previous;
  }

  create<T extends KubeObject>(resource: GroupVersionResource, object: T): Promise<T> {
    return this.#write({ method: 'POST', path: pathOf(resource, fieldManager), body: object });
  }

  /** Gives `current` the spec of `wanted`, and adds its labels and annotations. */
  update<T extends KubeObject>(resource: GroupVersionResource, { metadata: current }: T, wanted: T): Promise<T> {
    const metadata = {
      ...current,
      labels: { ...current.labels, ...wanted.metadata.labels },
      annotations: { ...current.annotations, ...wanted.metadata.annotations },
    };
    const path = pathOf({ ...resource, name: current.name }, fieldManager);
    return this.#write({ method: 'PUT', path, body: { ...wanted, metadata } });
  }

  async delete(
    resource: GroupVersionResource,
    { metadata: { name, uid, resourceVersion } }: KubeObject,
  ): Promise<void> {
    const body = { preconditions: { uid, resourceVersion } };
    await this.#write({ method: 'DELETE', path: pathOf({ ...resource, name }), body });
  }

  /** A merge patch, whose `metadata` must have the object's name and version. */
  patch<T extends KubeObject>(resource: GroupVersionResource, body: KubeObject): Promise<T> {
    return this.#write({
      method: 'PATCH',
      path: pathOf({ ...resource, name: body.metadata.name }, fieldManager),
      body,
    });
  }

  /** Adds or removes a finalizer, unless that is done already, and returns the object as it then is. */
  async setFinalizer<T extends KubeObject>(
    resource: GroupVersionResource,
    object: T,
    finalizer: string,
    wanted: boolean,
  ): Promise<T> {
    const { name, resourceVersion, finalizers: current = [] } = object.metadata;
    if (current.includes(finalizer) === wanted) return object;
    const finalizers = wanted ? [...current, finalizer] : current.filter((other) => other !== finalizer);
    const body = { metadata: { resourceVersion, finalizers } };
    return this.#write({ method: 'PATCH', path: pathOf({ ...resource, name }, fieldManager), body });
  }

  /**
   * Sets these fields and conditions of a status, unless they are so already, and returns the object as it then is.
   * A field that is `undefined` is removed.
   */
  async setStatus<T extends KubeObject & { status?: { conditions?: Condition[] } }>(
    resource: GroupVersionResource,
    object: T,
    fields: object,
    conditions: readonly Condition[],
  ): Promise<T> {
    const merged = mergeConditions(object.status?.conditions ?? [], conditions, this.#upstream.clock.now());
    const status: unknown = JSON.parse(JSON.stringify({ ...object.status, ...fields, conditions: merged }));
    if (isDeepStrictEqual(status, object.status)) return object;
    const path = pathOf({ ...resource, name: object.metadata.name, subresource: 'status' }, fieldManager);
    return this.#write({ method: 'PUT', path, body: { ...object, status } });
  }

  #page<T>(resource: GroupVersionResource, query: Record<string, string>): Promise<Page<T>> {
    const path = pathOf(resource, new URLSearchParams(query));
    return this.#limit(() => getJson<Page<T>>(this.#upstream, path, this.#signal));
  }

  #write<T>(write: Write): Promise<T> {
    return this.#limit(() => {
      this.#signal.throwIfAborted();
      return writeJson<T>(this.#upstream, write, this.#signal);
    });
  }
}
