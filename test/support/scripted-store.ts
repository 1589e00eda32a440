import { type Clock, Lifetime } from '../../lib/async/clock.ts';
import { LiveValue, until } from '../../lib/async/live.ts';
import { StatusError } from '../../lib/kube/status.ts';

/** What a test says of a ConfigMap. Names are unique across namespaces. */
export interface Draft {
  name: string;
  /** For a store that holds several, like a kcp shard. */
  workspace?: string;
  /** `default` without it. */
  namespace?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  data?: Record<string, string>;
}

/** One write. Versions count from 2, with no gaps. */
export interface Revision extends Draft {
  type: 'ADDED' | 'MODIFIED' | 'DELETED';
  version: number;
  uid: string;
  previous?: Revision;
}

export const keyOf = ({ workspace = '', name }: Draft) => `${workspace}/${name}`;

/** ConfigMaps with their whole history, listed and watched as an API server would. */
export class ScriptedStore {
  /** Shortens a page, as a server may. */
  pageLimit = () => Number.POSITIVE_INFINITY;
  readonly #log: Revision[] = [];
  readonly #latest = new Map<string, Revision>();
  readonly #version = new LiveValue(1);
  #oldest = 1;
  /** A watch from before this version gets 410. A restart moves it alone, and leaves older lists. */
  oldestWatchable = 1;

  get version(): number {
    return this.#version.value;
  }

  revision(version: number): Revision | undefined {
    return this.#log[version - 2];
  }

  put(draft: Draft): void {
    const previous = this.#latest.get(keyOf(draft));
    const exists = previous && previous.type !== 'DELETED';
    this.#append({ ...draft, type: exists ? 'MODIFIED' : 'ADDED', uid: exists ? previous.uid : `uid-${this.version}` });
  }

  delete(draft: Draft): void {
    const previous = this.#latest.get(keyOf(draft));
    if (previous && previous.type !== 'DELETED') this.#append({ ...previous, type: 'DELETED' });
  }

  /** Refuses to serve anything older from now on. `at` still knows it. */
  compact(upTo = this.version): void {
    this.#oldest = Math.max(this.#oldest, upTo);
    this.oldestWatchable = Math.max(this.oldestWatchable, upTo);
  }

  /** The objects at a version, in the order of their first creation. */
  at(version = this.version): Revision[] {
    const objects: Revision[] = [];
    for (let found of this.#latest.values() as Iterable<Revision | undefined>) {
      while (found && found.version > version) found = found.previous;
      if (found && found.type !== 'DELETED') objects.push(found);
    }
    return objects;
  }

  list(query: URLSearchParams): { code: number; body: string } {
    const start = query.get('continue') || `${query.get('resourceVersion') ?? this.version}-0`;
    const [version = 0, offset = 0] = start.split('-').map(Number);
    if (version < this.#oldest) return { code: 410, body: JSON.stringify(tooOld) };
    const name = /^metadata\.name=(.*)/.exec(query.get('fieldSelector') ?? '')?.[1];
    const all = this.at(version).filter((object) => !name || object.name === name);
    const end = offset + Math.min(Number(query.get('limit') ?? all.length), this.pageLimit());
    const metadata = { resourceVersion: String(version), continue: end < all.length ? `${version}-${end}` : undefined };
    const items = all.slice(offset, end).map(manifestOf);
    return { code: 200, body: JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMapList', metadata, items }) };
  }

  /** Lines of events, as many as `pageLimit` and 16 at a time, until the query's timeout or `signal`. */
  async *watch(query: URLSearchParams, clock: Clock, signal: AbortSignal): AsyncGenerator<string> {
    const open = new Lifetime(signal).endAfter(clock, Number(query.get('timeoutSeconds')) * 1000);
    let sent = Number(query.get('resourceVersion'));
    try {
      while ((await until(this.#version, (version) => version > sent, open.signal)) && !open.signal.aborted) {
        if (sent < this.oldestWatchable) return yield line('ERROR', tooOld);
        const revisions = this.#log.slice(sent - 1, sent - 1 + Math.min(this.pageLimit(), 16));
        sent += revisions.length;
        yield revisions.map((revision) => line(revision.type, manifestOf(revision))).join('');
      }
    } finally {
      open.end();
    }
  }

  #append(write: Omit<Revision, 'version'>): void {
    const revision = { ...write, version: this.version + 1, previous: this.#latest.get(keyOf(write)) };
    this.#log.push(revision);
    this.#latest.set(keyOf(write), revision);
    this.#version.set(revision.version);
  }
}

const tooOld = new StatusError(410, 'too old resource version').status;

const line = (type: string, object: object) => `${JSON.stringify({ type, object })}\n`;

function manifestOf({ name, namespace = 'default', workspace, labels, data, uid, version, ...given }: Revision) {
  const annotations = workspace ? { ...given.annotations, 'kcp.io/cluster': workspace } : given.annotations;
  const metadata = { name, namespace, uid, resourceVersion: String(version), labels, annotations };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata, data };
}
