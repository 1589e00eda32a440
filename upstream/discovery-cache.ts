import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { Lifetime } from '../lib/async/clock.ts';
import { fanOut } from '../lib/async/fan-out.ts';
import { SharedFetch } from '../lib/async/shared-fetch.ts';
import { aggregatedMediaType } from '../lib/kube/accept.ts';
import { mediaTypes } from '../lib/kube/body.ts';
import {
  type LegacyResource,
  readLegacy,
  readRoot,
  type RootDocument,
  withinLimit,
} from '../lib/kube/discovery-read.ts';
import { unavailable } from '../lib/kube/errors.ts';
import { emptyKind, findKind, type Kind, kindKey } from '../lib/kube/kinds.ts';
import { apiVersionOf, type GroupVersion, groupVersionPath } from '../lib/kube/resource.ts';
import { hasCode, messageOf, type StatusError } from '../lib/kube/status.ts';
import { parseAnswer, readReply } from './calls.ts';
import { reportAnswer, reportIfFault } from './health.ts';
import { drain, type Reply } from './message.ts';
import { assertReady, send, type Upstream } from './upstream.ts';

/** The kinds that a server serves. With a `failure`, they are the last that were known. */
export interface Served {
  kinds: readonly Kind[];
  failure?: StatusError;
  /** Set if the failure is only that the server is slow: what it will answer. */
  late?: Promise<Served>;
}

type KindOrder = (kinds: Kind[]) => Kind[];

/** Resolves when a fetch has ended, with its failure if it had one. */
type Fetched = Promise<StatusError | undefined>;

type Root = ReturnType<typeof readRoot>;

/** A whole read takes up to this many requests one after the other, each within the server's timeout. */
const requestsPerFetch = 3;
/** How long a caller waits for a refresh before it gets the cached kinds: normally, and after a slow or failed one. */
const maxWaitMs = { healthy: 5000, failing: 500 };
const maxDocumentBytes = 4 * 2 ** 20;
const recentMs = 10_000;
const acceptRoots = [aggregatedMediaType('v2'), aggregatedMediaType('v2beta1'), mediaTypes.json].join(',');

/** By a hash of the document, and sized by its length. Clusters of one version mostly send the very same bytes. */
const knownRoots = new LRUCache<string, Root>({ maxSize: 2 * maxDocumentBytes });

function rootOf(upstreamName: string, body: Buffer): Root {
  const hash = createHash('sha256').update(body).digest('base64');
  const root = knownRoots.get(hash) ?? readRoot(parseAnswer<RootDocument>(upstreamName, body));
  knownRoots.set(hash, root, { size: body.length + hash.length });
  return root;
}

/**
 * One upstream's discovery, read with the gateway's own credentials. A kind is removed only once the server is ready,
 * since one that is starting serves short discovery.
 */
export class DiscoveryCache {
  readonly upstream: Upstream;
  readonly #sort: KindOrder;
  readonly #fetches = new SharedFetch<StatusError | undefined>();
  readonly #roots = new Map<string, { etag: string; root: Root }>();
  #kinds: readonly Kind[] = [];
  #checked: { at: number; failure?: StatusError } | undefined;
  /** The whole read that is under way. */
  #reading: { at: number; fetched: Fetched } | undefined;
  #state: 'healthy' | 'slow' | 'failing' = 'healthy';

  /** `sort` is for a server whose own order changes from one answer to the next. */
  constructor(upstream: Upstream, sort: KindOrder = (kinds) => kinds) {
    this.upstream = upstream;
    this.#sort = sort;
  }

  /** The cached kinds, without a refresh. */
  get kinds(): readonly Kind[] {
    return this.#kinds;
  }

  /** All kinds, as of at most `maxAgeMs` ago. */
  async all(maxAgeMs: number): Promise<Served> {
    if (this.#age() < maxAgeMs) return { kinds: this.#kinds, failure: this.#checked?.failure };
    const now = this.upstream.clock.now();
    if (!this.#reading || now - this.#reading.at >= maxAgeMs) {
      const fetched = this.#fetch('/', (signal) => this.#fetchAll(signal)).finally(() => {
        if (this.#reading?.fetched === fetched) this.#reading = undefined;
      });
      this.#reading = { at: now, fetched };
    }
    return this.#waitFor(this.#reading.fetched, () => this.#kinds);
  }

  /** The cached kinds, waiting only for the first read. A stale cache is refreshed in the background. */
  async recent(): Promise<Served> {
    if (!this.#checked) return this.all(recentMs);
    if (this.#age() >= recentMs && !this.#fetches.isBusy('/')) void this.all(0);
    return { kinds: this.#kinds, failure: this.#checked.failure };
  }

  /** The kinds of one group version, from a fetch that began after this call. */
  async groupVersion(wanted: GroupVersion): Promise<Served> {
    const isWanted = ({ group, version }: Kind): boolean => group === wanted.group && version === wanted.version;
    const fetch = async (signal: AbortSignal): Promise<void> => {
      const kinds = await this.#confirmed(
        this.#kinds.filter(isWanted),
        () => this.#fetchGroupVersion(wanted, signal),
        signal,
      );
      // In place, since the order of groups decides what a short name means.
      const others = this.#kinds.filter((kind) => !isWanted(kind));
      withinLimit('kinds', others.length + kinds.length);
      const at = this.#kinds.findIndex(isWanted);
      this.#kinds = at < 0 ? [...others, ...kinds] : [...others.slice(0, at), ...kinds, ...others.slice(at)];
    };
    return this.#waitFor(this.#fetch(apiVersionOf(wanted), fetch), () => this.#kinds.filter(isWanted));
  }

  #age(): number {
    return this.upstream.clock.now() - (this.#checked?.at ?? Number.NEGATIVE_INFINITY);
  }

  /** Runs `fetch`, shared among concurrent callers. */
  #fetch(key: string, fetch: (signal: AbortSignal) => Promise<void>): Fetched {
    const { clock, name, server } = this.upstream;
    const what = key === '/' ? 'its discovery' : "a group's discovery";
    return this.#fetches.run(key, async () => {
      const at = clock.now();
      const failure = await new Lifetime()
        .endAfter(clock, server.timeoutMs * requestsPerFetch)
        .run(fetch)
        .then(
          () => {
            reportAnswer(this.upstream, what);
            return undefined;
          },
          (error: unknown) => {
            reportIfFault(this.upstream, what, error);
            return hasCode(error, 503) && error.message.startsWith(name)
              ? error
              : unavailable(name, `its discovery failed (${messageOf(error)})`);
          },
        );
      if (key === '/') this.#checked = { at, failure };
      this.#state = failure ? 'failing' : 'healthy';
      return failure;
    });
  }

  /** Gives `kinds` when the fetch has ended, or has taken too long for one caller. */
  #waitFor(fetched: Fetched, kinds: () => readonly Kind[]): Promise<Served> {
    const { clock, name } = this.upstream;
    const late = fetched.then((failure) => ({ kinds: kinds(), failure }));
    return new Promise((resolve) => {
      const cancel = clock.after(this.#state === 'healthy' ? maxWaitMs.healthy : maxWaitMs.failing, () => {
        if (this.#state === 'healthy') this.#state = 'slow';
        const failure = unavailable(name, 'its discovery does not answer');
        resolve({ kinds: kinds(), failure, late: this.#state === 'slow' ? late : undefined });
      });
      void late.then(resolve).finally(cancel);
    });
  }

  /** A first answer, or one that lacks a known kind, counts only when the server is ready. */
  async #confirmed(
    known: readonly Kind[] | undefined,
    fetch: () => Promise<Kind[]>,
    signal: AbortSignal,
  ): Promise<Kind[]> {
    if (known) {
      const kinds = await fetch();
      if (known.every((kind, index) => kind === kinds[index])) return kinds;
      const keys = new Set(kinds.map(kindKey));
      if (known.every((kind) => keys.has(kindKey(kind)))) return kinds;
    }
    await assertReady(this.upstream, signal);
    return fetch();
  }

  async #fetchAll(signal: AbortSignal): Promise<void> {
    const fetch = async (): Promise<Kind[]> => {
      const roots = (await Promise.all([this.#fetchRoot('/api', signal), this.#fetchRoot('/apis', signal)])).flat();
      const withoutKinds = roots.filter(({ kinds }) => !kinds);
      let count = roots.reduce((sum, { kinds = [] }) => sum + kinds.length, 0);
      withinLimit('kinds', count);
      const fetchCounted = async (entry: GroupVersion): Promise<Kind[]> => {
        const kinds = await this.#fetchOrKeep(entry, signal);
        withinLimit('kinds', (count += kinds.length));
        return kinds;
      };
      const fetched = await fanOut(withoutKinds, fetchCounted, signal);
      const all = roots.flatMap((root) => {
        const kinds = root.kinds ?? fetched.shift() ?? [];
        return kinds.length > 0 ? kinds : [emptyKind(root)];
      });
      return this.#sort(all);
    };
    this.#kinds = await this.#confirmed(
      this.#checked && !this.#checked.failure ? this.#kinds : undefined,
      fetch,
      signal,
    );
  }

  async #fetchRoot(path: string, signal: AbortSignal): Promise<Root> {
    const known = this.#roots.get(path);
    const reply = await send(
      this.upstream,
      { method: 'GET', path, headers: { accept: acceptRoots, 'if-none-match': known?.etag }, isBulk: true },
      signal,
    );
    if ((reply.code === 304 && known) || (reply.code === 404 && path === '/api')) {
      drain(reply);
      return (reply.code === 304 && known?.root) || [];
    }
    const { name } = this.upstream;
    const root = rootOf(name, await readReply(name, reply, maxDocumentBytes));
    const { etag } = reply.headers;
    if (typeof etag === 'string') this.#roots.set(path, { etag, root });
    return root;
  }

  /** If a group version's aggregated API server is down, its cached kinds are kept and marked. */
  #fetchOrKeep({ group, version }: GroupVersion, signal: AbortSignal): Promise<Kind[]> {
    return this.#fetchGroupVersion({ group, version }, signal).catch((error: unknown) => {
      if (!hasCode(error, 503) || error.message.startsWith(this.upstream.name)) throw error;
      const known = this.#kinds.filter((kind) => kind.group === group && kind.version === version);
      return (known.length > 0 ? known : [emptyKind({ group, version })]).map((kind) => ({ ...kind, isStale: true }));
    });
  }

  async #fetchGroupVersion(groupVersion: GroupVersion, signal: AbortSignal): Promise<Kind[]> {
    const request = {
      method: 'GET',
      path: groupVersionPath(groupVersion),
      headers: { accept: mediaTypes.json },
      isBulk: true,
    };
    const list = await this.#parse<{ resources?: LegacyResource[] | null }>(
      await send(this.upstream, request, signal),
    ).catch((error: unknown) => (hasCode(error, 404) ? undefined : Promise.reject(error)));
    const kinds = readLegacy(groupVersion, list?.resources ?? []);
    // kcp answers for any group version, so an empty one counts only if a root has listed it.
    const isListed = list && findKind(this.#kinds, emptyKind(groupVersion));
    return kinds.length === 0 && isListed ? [emptyKind(groupVersion)] : kinds;
  }

  async #parse<T>(reply: Reply): Promise<T> {
    const { name } = this.upstream;
    return parseAnswer<T>(name, await readReply(name, reply, maxDocumentBytes));
  }
}
