import { type Form, mediaTypeOf } from '../../lib/kube/accept.ts';
import { Lifetime } from '../../lib/async/clock.ts';
import { expired, unavailable } from '../../lib/kube/errors.ts';
import { annotationOf, type Change, type Column, clusterAnnotation, type Item, metaText } from '../../lib/kube/item.ts';
import { JsonNode } from '../../lib/codec/json.ts';
import { readLines } from '../../lib/codec/json-lines.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { pathOf, type WorkspaceId } from '../../lib/kube/resource.ts';
import { type FieldRequirement, formatFieldSelector } from '../../lib/kube/selectors.ts';
import { hasCode, messageOf, readStatus, StatusError } from '../../lib/kube/status.ts';
import { columnsOf, isTable, rowsOf } from '../../lib/kube/table.ts';
import {
  type Absence,
  type Batch,
  type Chunk,
  isAbsent,
  isObjectVersion,
  RejectedBySource,
  type Page,
  type Position,
  type Source,
} from './source.ts';
import { readReply } from '../../upstream/calls.ts';
import { type Reply, streamOf } from '../../upstream/message.ts';
import { send, type Upstream } from '../../upstream/upstream.ts';
import { addClusterAnnotations } from '../cluster-annotations.ts';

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
}

export interface UpstreamSourceOptions {
  key: string;
  upstream: Upstream;
  query: ListQuery;
  /** Whose objects these are. Without it, each says so itself. */
  workspace?: WorkspaceId;
  annotatesObjects?: boolean;
  /** A filter on what never changes in an object, for terms that the upstream cannot be trusted with. */
  keep?: (item: Item) => boolean;
}

/** Any failure of a read as the 503 that names its upstream. */
export function asUnavailable({ name }: Upstream, error: unknown): StatusError {
  if (hasCode(error, 503) && error.message.startsWith(`${name} is unavailable`)) return error;
  const why = hasCode(error, 403)
    ? `it refuses the gateway's own credentials (${error.message})`
    : messageOf(error).replace(/\.$/, '');
  return unavailable(name, why);
}

const noLongerServed = ({ name }: Upstream, refusal: StatusError): StatusError =>
  expired('upstream', `${name} does not serve this watch (${refusal.message})`);

/** One upstream's lists and watches as a source, with no regard to grants. */
export class UpstreamSource implements Source {
  readonly key: string;
  readonly #options: UpstreamSourceOptions;

  constructor(options: UpstreamSourceOptions) {
    this.key = options.key;
    this.#options = options;
  }

  async list(page: Page, signal: AbortSignal): Promise<(Chunk & { items: Item[] }) | Absence> {
    // A continue token holds its own version. `0` stands for a server that has no versions.
    const exact = page.at && !page.continue && page.at[0] !== '0';
    const parameters = {
      limit: String(page.limit),
      continue: page.continue,
      ...(exact && { resourceVersion: page.at?.[0], resourceVersionMatch: 'Exact' }),
    };
    try {
      const reply = await this.#get(parameters, 'list', signal);
      const list = JsonNode.parse(await readReply(this.#options.upstream.name, reply));
      if (!list.get('metadata')?.isObject) throw new SyntaxError('its answer is not a list');
      const columns = columnsOf(list);
      const items = this.#itemsOf(
        isTable(list) ? rowsOf(list, columns) : (list.get('items')?.items() ?? []).map((object) => ({ object })),
      );
      return {
        position: [page.at?.[0] ?? versionOf(list) ?? '0'],
        continue: metaText(list, 'continue') || undefined,
        size: items.length,
        items,
        listKind: list.get('kind')?.text(),
        columns,
        warnings: warningsOf(reply),
      };
    } catch (error) {
      signal.throwIfAborted();
      if (this.#meansAbsent(error)) return { absent: true, refusal: error };
      throw this.#classify(error);
    }
  }

  /**
   * Silence proves nothing, so the upstream is asked to close each watch after a heartbeat. One that stays open longer
   * has gone mute, and is cut.
   */
  async *watch([from]: Position, signal: AbortSignal): AsyncGenerator<Batch & { position: Position }> {
    const { upstream, query } = this.#options;
    await this.#probe(from, signal);
    const parameters = {
      watch: 'true',
      resourceVersion: from,
      allowWatchBookmarks: 'true',
      timeoutSeconds: String(query.heartbeatSeconds),
    };
    const connection = new Lifetime(signal).endAfter(upstream.clock, query.heartbeatSeconds * 1250 + 1000);
    const state: WatchState = { version: from };
    try {
      const reply = await this.#get(parameters, 'one', connection.signal);
      if (reply.code !== 200) await readReply(upstream.name, reply);
      yield { changes: [], position: [from] };
      for await (const events of readLines(streamOf(reply))) {
        const changes = events.flatMap((event) => this.#changesOf(event, state));
        yield { changes, position: [state.version] };
        changes.length = 0;
        if (state.failure) throw state.failure;
      }
    } catch (error) {
      signal.throwIfAborted();
      throw this.#meansAbsent(error) ? noLongerServed(upstream, error) : this.#classify(error);
    } finally {
      connection.end();
    }
  }

  /** A watch from a version that a restored server has not reached would be accepted, and stay silent. */
  async #probe(version: string, signal: AbortSignal): Promise<void> {
    const { upstream, query } = this.#options;
    // Without selectors the server reads one object. A name stays: the caller's RBAC may depend on it.
    const fields = query.fields.filter(({ field, equal }) => field === 'metadata.name' && equal);
    const head = await new UpstreamSource({ ...this.#options, query: { ...query, labelSelector: '', fields } }).list(
      { limit: 1 },
      signal,
    );
    // A caller may have the right to watch without that to list. The watch itself will tell.
    if (isAbsent(head)) return;
    if (BigInt(head.position[0]) < BigInt(version)) throw expired('upstream', `${upstream.name} has gone back in time`);
  }

  #get(parameters: Record<string, string | undefined>, shape: 'list' | 'one', signal: AbortSignal): Promise<Reply> {
    const { kind, namespace, labelSelector, fields, form, wholeObjects, headers } = this.#options.query;
    const all = {
      ...parameters,
      labelSelector,
      fieldSelector: formatFieldSelector(fields),
      includeObject: wholeObjects ? 'Object' : '',
    };
    const query = new URLSearchParams(
      Object.entries(all).filter((entry): entry is [string, string] => Boolean(entry[1])),
    );
    const path = pathOf({ group: kind.group, version: kind.version, resource: kind.resource, namespace }, query);
    const request = {
      method: 'GET',
      path,
      headers: { ...headers, accept: mediaTypeOf(form, shape) },
      endless: shape === 'one',
      isWatch: shape === 'one',
    };
    return send(this.#options.upstream, request, signal);
  }

  #changesOf(event: JsonNode, state: WatchState): Change[] {
    const type = event.get('type')?.text();
    const object = event.get('object');
    if (state.failure) return [];
    if (type === 'ERROR' || !object?.isObject) {
      state.failure = readStatus(
        Number(object?.get('code')?.value() ?? 500),
        event.get('object')?.bytes() ?? event.bytes(),
      );
      return [];
    }
    state.version = versionOf(object) ?? state.version;
    const asTable = this.#options.query.form.as === 'Table';
    if (asTable) state.columns = columnsOf(object) ?? state.columns;
    if (type !== 'ADDED' && type !== 'MODIFIED' && type !== 'DELETED') return [];
    return this.#itemsOf(asTable ? rowsOf(object, state.columns) : [{ object }]).map((item) => ({ type, item }));
  }

  #itemsOf(entries: Omit<Item, 'workspace'>[]): Item[] {
    const { workspace, annotatesObjects, keep } = this.#options;
    const items = entries.map(({ object, row }) => ({
      workspace: workspace ?? annotationOf(object, clusterAnnotation) ?? '',
      object,
      row,
    }));
    if (annotatesObjects) for (const item of items) addClusterAnnotations(item.object, item.workspace);
    return keep ? items.filter(keep) : items;
  }

  /** A 403 to the gateway's own credentials says nothing about what exists. */
  #meansAbsent(error: unknown): error is StatusError {
    return hasCode(error, 404) || (hasCode(error, 403) && this.#options.upstream.as !== undefined);
  }

  #classify(error: unknown): StatusError {
    const isTheRequests = error instanceof StatusError && error.code < 500 && ![403, 408, 429].includes(error.code);
    const down = asUnavailable(this.#options.upstream, error);
    return isTheRequests && error.code !== 410 ? new RejectedBySource(error, down) : isTheRequests ? error : down;
  }
}

interface WatchState {
  version: string;
  columns?: Column[];
  /** An `ERROR` event. What came before it is still delivered. */
  failure?: StatusError;
}

function versionOf(object: JsonNode): string | undefined {
  const version = metaText(object, 'resourceVersion') ?? '';
  return isObjectVersion(version) ? version : undefined;
}

/** The texts of `Warning: 299 - "text"` headers. */
function warningsOf({ headers }: Reply): string[] {
  return [headers.warning ?? []]
    .flat()
    .flatMap((header) => /^299 \S+ "(.*)"$/.exec(header)?.[1]?.replace(/\\(.)/g, '$1') ?? []);
}
