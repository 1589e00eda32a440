import type { Kind } from '../../lib/kube/kinds.ts';
import { apiVersionOf } from '../../lib/kube/resource.ts';
import { nowMicros } from './script.ts';
import { type Asked, refuse } from './server.ts';

/** One state of an object. */
export interface Revision {
  key: number;
  version: number;
  changedAt: number;
}

interface Change extends Revision {
  type: 'ADDED' | 'MODIFIED' | 'DELETED';
  /** The objects that exist after it, beside those of the start. */
  added: readonly number[];
}

export interface Contents {
  kind: Kind;
  /** The objects that exist from the start. They are never deleted. */
  keys: readonly number[];
  /** Without `kind` and `apiVersion`. */
  print(revision: Revision): string;
  /** kube-apiserver leaves `kind` and `apiVersion` out of a built-in list's items. */
  bareItems?: boolean;
}

/** The resource version that all collections of one server share. */
export interface Store {
  version: number;
}

const firstVersion = 1_000_000;
export const newStore = (): Store => ({ version: firstVersion });

/** When kube-apiserver sends bookmarks. */
const bookmarkMs = { every: 60_000, beforeEnd: 2000 };

type Filter = (key: number) => boolean;

/**
 * The objects of one kind on one server. Each is only a number until it is sent, so any count is cheap.
 * Gets and lists show an object as it was first made, and selectors are ignored.
 */
export class Collection {
  readonly #store: Store;
  readonly #contents: Contents;
  readonly #opening: string;
  readonly #changes: Change[] = [];
  readonly #watches = new Set<() => void>();

  constructor(store: Store, contents: Contents) {
    this.#store = store;
    this.#contents = contents;
    this.#opening = `{"kind":"${contents.kind.kind}","apiVersion":"${apiVersionOf(contents.kind)}",`;
  }

  get added(): readonly number[] {
    return this.#changes.at(-1)?.added ?? [];
  }

  get openWatches(): number {
    return this.#watches.size;
  }

  change(type: Change['type'], key: number): void {
    let { added } = this;
    if (type !== 'MODIFIED') added = type === 'ADDED' ? [...added, key] : added.filter((other) => other !== key);
    this.#changes.push({ type, key, added, version: ++this.#store.version, changedAt: nowMicros() });
    for (const catchUp of this.#watches) catchUp();
  }

  get(asked: Asked, key: number): void {
    if (!this.#contents.keys.includes(key) && !this.added.includes(key)) refuse(asked);
    else asked.response.end(this.#typed({ key, version: firstVersion, changedAt: nowMicros() }));
  }

  /** Answers a list or a watch. */
  serve(asked: Asked, includes: Filter = () => true): void {
    if (asked.query.has('watch')) this.#watch(asked, includes);
    else this.#list(asked, includes);
  }

  #typed(revision: Revision): string {
    return this.#opening + this.#contents.print(revision).slice(1);
  }

  #lastChangeAt(version: number): number {
    return this.#changes.findLastIndex((change) => change.version <= version);
  }

  #list({ query, response }: Asked, includes: Filter): void {
    const { kind, keys, bareItems } = this.#contents;
    const exact = query.get('resourceVersionMatch') === 'Exact' && query.get('resourceVersion');
    const [version = this.#store.version, start = 0] =
      (query.get('continue') || exact || undefined)?.split('-').map(Number) ?? [];
    const all = keys.concat(this.#changes[this.#lastChangeAt(version)]?.added ?? []).filter(includes);
    const end = start + (Number(query.get('limit')) || all.length);
    const changedAt = nowMicros();
    const items = all.slice(start, end).map((key) => {
      const revision = { key, version: firstVersion, changedAt };
      return bareItems ? this.#contents.print(revision) : this.#typed(revision);
    });
    const metadata = { resourceVersion: String(version), continue: end < all.length ? `${version}-${end}` : undefined };
    const head = JSON.stringify({ kind: `${kind.kind}List`, apiVersion: apiVersionOf(kind), metadata });
    response.end(`${head.slice(0, -1)},"items":[${items.join(',')}]}\n`);
  }

  /** Each event is a chunk of its own, as from kube-apiserver. A slow reader falls behind, and loses nothing. */
  #watch({ query, response }: Asked, includes: Filter): void {
    const version = Number(query.get('resourceVersion')) || this.#store.version;
    let next = this.#lastChangeAt(version) + 1;
    let hasRoom = true;
    const catchUp = (): void => {
      for (let change = this.#changes[next]; change && hasRoom; change = this.#changes[++next]) {
        if (includes(change.key))
          hasRoom = response.write(`{"type":"${change.type}","object":${this.#typed(change)}}\n`);
      }
    };
    const bookmark = (): void => {
      if (!query.has('allowWatchBookmarks') || !hasRoom || !this.#watches.has(catchUp)) return;
      const metadata = `{"resourceVersion":"${this.#store.version}"}`;
      hasRoom = response.write(`{"type":"BOOKMARK","object":${this.#opening}"metadata":${metadata}}}\n`);
    };
    const end = (): void => {
      this.#watches.delete(catchUp);
      response.end();
    };
    const ms = Number(query.get('timeoutSeconds') ?? 3600) * 1000;
    const timers = [
      setTimeout(end, ms),
      setTimeout(bookmark, Math.max(ms - bookmarkMs.beforeEnd, 0)),
      setInterval(bookmark, bookmarkMs.every),
    ];
    response.on('drain', () => {
      hasRoom = this.#watches.has(catchUp);
      catchUp();
    });
    response.once('close', () => {
      this.#watches.delete(catchUp);
      for (const timer of timers) clearTimeout(timer);
    });
    // Sends the headers at once, in either protocol.
    response.write('');
    this.#watches.add(catchUp);
    catchUp();
  }
}
