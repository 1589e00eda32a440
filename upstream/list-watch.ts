/** Kubernetes' list-then-watch protocol, for informers and sources alike: list in pages, then watch from the list's version. */
import { Lifetime } from '../lib/async/clock.ts';
import type { JsonNode, ReadonlyJson } from '../lib/codec/json.ts';
import { readLines } from '../lib/codec/json-lines.ts';
import { metaText } from '../lib/kube/item.ts';
import { isObjectVersion } from '../lib/kube/resource.ts';
import { readStatus, type StatusError } from '../lib/kube/status.ts';
import { readReply } from './calls.ts';
import { type Headers, streamOf } from './message.ts';
import { send, type Upstream } from './upstream.ts';

/** How a reader asks for a watch of its collection. */
export interface WatchRequest {
  /** The collection's path, with these query parameters and the reader's selectors. */
  path: (parameters: Record<string, string>) => string;
  headers: Headers;
  /** The server is asked to close the watch after this long. */
  timeoutSeconds: number;
  /** Somewhat longer than the timeout. A watch that is still open by then has a dead connection, and is aborted. */
  deadlineMs: number;
}

/** A watch that lasts a heartbeat, or gets a bookmark in each, has a dead connection once it is silent for this long. */
export const silenceLimitMs = (heartbeatSeconds: number): number => heartbeatSeconds * 1250 + 1000;

/** The query parameters for one page of a list: of the state at exactly `version`, or of the latest without it. */
export function pageParameters(limit: number, token = '', version?: string): Record<string, string> {
  const page = { limit: String(limit), continue: token };
  // A continue token holds its own version.
  return version && !token ? { ...page, resourceVersion: version, resourceVersionMatch: 'Exact' } : page;
}

/** Yields the pages of one list. `read` gets the continue token of the page before. */
export async function* eachPage<Page extends { continue?: string }>(
  read: (token: string | undefined) => Promise<Page>,
): AsyncGenerator<Page> {
  let token: string | undefined;
  do {
    const page = await read(token);
    yield page;
    token = page.continue;
  } while (token);
}

/** The resource version of a list or an object, if it has a valid one. */
export function versionOf(object: ReadonlyJson): string | undefined {
  const version = metaText(object, 'resourceVersion') ?? '';
  return isObjectVersion(version) ? version : undefined;
}

/**
 * One watch request: `open` it, `read` each batch, and always `close` it.
 * The caller runs that loop, because a generator in between would cost each batch promises and each quiet watch memory.
 */
export class Watch {
  /** The version of the last event or bookmark that was read. The next watch resumes from it. */
  version: string;
  readonly #upstream: Upstream;
  readonly #connection: Lifetime;
  #failure: StatusError | undefined;

  constructor(upstream: Upstream, from: string, signal: AbortSignal) {
    this.version = from;
    this.#upstream = upstream;
    this.#connection = new Lifetime(signal);
  }

  /** Resolves to the batches of events once the server has accepted the watch. Throws its refusal otherwise. */
  async open({ path, headers, timeoutSeconds, deadlineMs }: WatchRequest): Promise<AsyncIterable<JsonNode[]>> {
    const upstream = this.#upstream;
    const { signal } = this.#connection.endAfter(upstream.clock, deadlineMs);
    const parameters = {
      watch: 'true',
      resourceVersion: this.version,
      allowWatchBookmarks: 'true',
      timeoutSeconds: String(timeoutSeconds),
    };
    const request = { method: 'GET', path: path(parameters), headers, endless: true, isWatch: true };
    const reply = await send(upstream, request, signal);
    if (reply.code !== 200) await readReply(upstream.name, reply);
    return readLines(streamOf(reply));
  }

  /** Calls `onEvent` for each event of a batch, bookmarks included. It stops at an `ERROR`: see `throwIfFailed`. */
  read(batch: readonly JsonNode[], onEvent: (type: string | undefined, object: JsonNode) => void): void {
    for (const event of batch) {
      const type = event.get('type')?.text();
      const object = event.get('object');
      if (type === 'ERROR' || !object?.isObject) {
        this.#failure = readStatus(Number(object?.get('code')?.value() ?? 500), (object ?? event).bytes());
        return;
      }
      this.version = versionOf(object) ?? this.version;
      onEvent(type, object);
    }
  }

  /** Throws the Status of an `ERROR` event. It is apart from `read`, so that the events before it can be delivered first. */
  throwIfFailed(): void {
    if (this.#failure) throw this.#failure;
  }

  close(): void {
    this.#connection.end();
  }
}
