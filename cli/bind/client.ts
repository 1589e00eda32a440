/** Requests to one workspace with the user's own credentials. */
import pLimit, { type LimitFunction } from 'p-limit';
import { sleep } from '../../lib/async/clock.ts';
import { concurrencyPerServer } from '../../lib/async/fan-out.ts';
import { exponentialMs } from '../../lib/async/retry.ts';
import { mediaTypeOf } from '../../lib/kube/accept.ts';
import { mediaTypes } from '../../lib/kube/body.ts';
import { apiBindings } from '../../lib/kube/kcp.ts';
import type { APIBinding, KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { type Location, pathOf } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { memoize } from '../../lib/memo.ts';
import { findJson, maxParsedBytes, parseAnswer, readReply, type Write, writeJson } from '../../upstream/calls.ts';
import { eachPage } from '../../upstream/list-watch.ts';
import type { Server } from '../../upstream/server.ts';
import { send } from '../../upstream/upstream.ts';
import type { Workspace } from '../../workspaces/membership.ts';

interface Page<T> {
  items: T[] | null;
  metadata: { continue?: string };
}

/** The export's workspace, by each name that a binding may use for it, and the export's own name. */
export interface ExportReference {
  workspaces: readonly string[];
  name: string;
}

const pageSize = '500';
const metadataOnly = `${mediaTypeOf({ as: 'PartialObjectMetadata', version: 'v1' }, 'list')},${mediaTypes.json}`;
/** Each server has its own queue, so that one that hangs delays no other. */
const queueOf = memoize((_server: Server): LimitFunction => pLimit(concurrencyPerServer));

export class BindClient {
  readonly workspace: Workspace;
  /** Its path or else its id. */
  readonly name: string;
  readonly signal: AbortSignal;
  readonly #queue: LimitFunction;
  readonly #dryRun: boolean;

  /** With `dryRun`, the server checks each write and stores none. */
  constructor(workspace: Workspace, { dryRun = false, signal }: { dryRun?: boolean; signal: AbortSignal }) {
    this.workspace = workspace;
    this.name = workspace.path ?? workspace.id;
    this.signal = signal;
    this.#queue = queueOf(workspace.upstream.server);
    this.#dryRun = dryRun;
  }

  find<T>(location: Location, query?: Record<string, string>): Promise<T | undefined> {
    return this.#queue(() =>
      findJson<T>(this.workspace.upstream, pathOf(location, new URLSearchParams(query)), this.signal),
    );
  }

  /** All pages. Undefined if the resource is not served. */
  async list<T>(
    location: Location,
    query: Record<string, string> = {},
    accept: string = mediaTypes.json,
  ): Promise<T[] | undefined> {
    const { upstream } = this.workspace;
    const read = async (token = ''): Promise<{ items: T[]; continue?: string }> => {
      const path = pathOf(location, new URLSearchParams({ ...query, limit: pageSize, continue: token }));
      const reply = await send(upstream, { method: 'GET', path, headers: { accept } }, this.signal);
      const page = parseAnswer<Page<T>>(upstream.name, await readReply(upstream.name, reply, maxParsedBytes));
      return { items: page.items ?? [], continue: page.metadata.continue };
    };
    const all: T[] = [];
    try {
      for await (const { items } of eachPage((token) => this.#queue(read, token))) all.push(...items);
    } catch (error) {
      if (hasCode(error, 404)) return undefined;
      throw error;
    }
    return all;
  }

  async listMetadata(location: Location, query?: Record<string, string>): Promise<KubeObject[]> {
    return (await this.list<KubeObject>(location, query, metadataOnly)) ?? [];
  }

  /** All of the workspace's bindings. Undefined if it has no such kind. */
  bindings(): Promise<APIBinding[] | undefined> {
    return this.list<APIBinding>(apiBindings);
  }

  isBindingTo({ workspaces, name }: ExportReference, { spec, status }: APIBinding): boolean {
    const wanted = spec?.reference?.export;
    const names = [wanted?.path || this.workspace.id, status?.apiExportClusterName];
    return wanted?.name === name && workspaces.some((workspace) => names.includes(workspace));
  }

  write<T>(method: Write['method'], location: Location, body: object): Promise<T> {
    const query = new URLSearchParams({ fieldManager: 'wildgate-bind', ...(this.#dryRun && { dryRun: 'All' }) });
    return this.#queue(() =>
      writeJson<T>(this.workspace.upstream, { method, path: pathOf(location, query), body }, this.signal),
    );
  }

  /** Deletes just this object, and no later one of its name. One that is gone already is no error. */
  async delete(resource: Location, { metadata }: KubeObject, propagationPolicy = 'Background'): Promise<void> {
    const { name, namespace, uid } = metadata;
    const body = { propagationPolicy, preconditions: { uid }, dryRun: this.#dryRun ? ['All'] : undefined };
    await this.write('DELETE', { ...resource, namespace, name }, body).catch(unlessStale);
  }

  /** Leaves the object alone if it has changed since it was read, so the caller must look again. */
  async removeFinalizers(resource: Location, { metadata }: KubeObject, only?: readonly string[]): Promise<void> {
    const { name, namespace, resourceVersion, finalizers: current = [] } = metadata;
    const finalizers = current.filter((finalizer) => only && !only.includes(finalizer));
    if (finalizers.length === current.length) return;
    const body = { metadata: { resourceVersion, finalizers } };
    await this.write('PATCH', { ...resource, namespace, name }, body).catch(unlessStale);
  }

  /** Yields the milliseconds since it began: at once, then after growing pauses, until `timeoutMs` has passed. */
  async *attempts(timeoutMs: number): AsyncGenerator<number> {
    const { clock } = this.workspace.upstream;
    const began = clock.now();
    for (let attempt = 0; ; attempt++) {
      this.signal.throwIfAborted();
      yield clock.now() - began;
      const leftMs = began + timeoutMs - clock.now();
      if (leftMs <= 0) return;
      await sleep(clock, Math.min(exponentialMs(attempt, 100, 1000), leftMs), this.signal);
    }
  }
}

function unlessStale(error: unknown): void {
  if (!hasCode(error, 404, 409)) throw error;
}
