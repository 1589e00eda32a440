import { forEachSlice } from '../../lib/async/slices.ts';
import type { JsonNode } from '../../lib/codec/json.ts';
import { mediaTypeOf } from '../../lib/kube/accept.ts';
import { expired } from '../../lib/kube/errors.ts';
import {
  annotationOf,
  type Change,
  clusterAnnotation,
  type Column,
  type Item,
  type NewItem,
} from '../../lib/kube/item.ts';
import { pathOf, resourceName, type WorkspaceId } from '../../lib/kube/resource.ts';
import { formatFieldSelector } from '../../lib/kube/selectors.ts';
import { hasCode, StatusError } from '../../lib/kube/status.ts';
import { columnsOf, isTable, rowsOf } from '../../lib/kube/table.ts';
import { QueueFull } from '../../upstream/budget.ts';
import { isDenial } from '../../upstream/denial.ts';
import { reportAnswer, reportIfFault, whyDown } from '../../upstream/health.ts';
import { type ListPage, type PageRequest, readPage } from '../../upstream/list-page.ts';
import { silenceLimitMs, versionOf, Watch } from '../../upstream/list-watch.ts';
import type { Headers } from '../../upstream/message.ts';
import { asUnavailable, type Upstream } from '../../upstream/upstream.ts';
import { addClusterAnnotations } from '../cluster-annotations.ts';
import type { WatchHints } from './plain-source.ts';
import {
  type Absence,
  type Batch,
  type Chunk,
  isAbsent,
  type ListQuery,
  type Page,
  type Position,
  RejectedBySource,
  type Source,
} from './source.ts';

export interface UpstreamSourceOptions {
  key: string;
  upstream: Upstream;
  query: ListQuery;
  /** The workspace of all objects. Without it, each object's cluster annotation names its workspace. */
  workspace?: WorkspaceId;
  annotatesObjects?: boolean;
  /** Drops objects, for selector terms that the upstream does not apply reliably. It may test only immutable fields. */
  keep?: (item: Item) => boolean;
  /** Set if `keep` drops the objects of all other namespaces, so that the watch cache need not even offer them. */
  keptNamespace?: string;
}

const noLongerServed = ({ name }: Upstream, refusal: StatusError): StatusError =>
  expired('upstream', `${name} does not serve this watch (${refusal.message})`);

const forbidden = new WeakSet<object>();

function noteIfForbidden(answer: unknown, failure: StatusError): StatusError {
  if (hasCode(answer, 403)) forbidden.add(failure);
  return failure;
}

/** Whether a source's 410 or 503 stands for the upstream's 403. */
export const wasForbidden = (failure: unknown): boolean => failure instanceof StatusError && forbidden.has(failure);

/** One upstream's lists and watches as a source, with no regard to grants. */
export class UpstreamSource implements Source {
  readonly key: string;
  readonly #options: UpstreamSourceOptions;

  constructor(options: UpstreamSourceOptions) {
    this.key = options.key;
    this.#options = options;
  }

  async list(page: Page, signal: AbortSignal): Promise<(Chunk & { items: Item[] }) | Absence> {
    const { upstream, query } = this.#options;
    const { limit, siblings, mayRefuse } = page;
    // `0` stands for a server that has no versions.
    const version = page.at?.[0] === '0' ? undefined : page.at?.[0];
    const what = `a list of ${resourceName(query.kind)}`;
    const down = whyDown(upstream, what);
    if (down) throw down;
    const request: PageRequest = {
      what,
      path: (parameters) => this.#path(parameters),
      headers: this.#headers('list'),
      limit,
      continue: page.continue,
      version,
      caller: query.caller,
      siblings,
      mayRefuse,
    };
    let answer: ListPage | undefined;
    try {
      answer = await readPage(upstream, request, signal);
      const chunk = await this.#chunkOf(answer, page);
      reportAnswer(upstream, what);
      if (page.keep && answer.reservation && chunk.size > 0) page.keep(answer.reservation);
      else answer.reservation?.release();
      return chunk;
    } catch (error) {
      answer?.reservation?.release();
      signal.throwIfAborted();
      if (this.#meansAbsent(error)) return { absent: true, refusal: error };
      reportIfFault(upstream, what, error);
      const failure = error instanceof QueueFull ? error : this.#classify(error);
      throw noteIfForbidden(error, failure);
    }
  }

  async #chunkOf({ list, headers, continue: token }: ListPage, { at }: Page): Promise<Chunk & { items: Item[] }> {
    const columns = columnsOf(list);
    const entries = isTable(list)
      ? rowsOf(list, columns)
      : (list.get('items')?.items() ?? []).map((object) => ({ object }));
    const items: Item[] = [];
    await forEachSlice(entries, (slice) => items.push(...this.#itemsOf(slice)));
    return {
      position: [at?.[0] ?? versionOf(list) ?? '0'],
      continue: token,
      size: items.length,
      remaining: this.#remainingAfter(list, token),
      items,
      listKind: list.get('kind')?.text(),
      columns,
      warnings: warningsOf(headers),
    };
  }

  /** Like an API server, it gives no count under a selector. The server's count would include what `keep` drops. */
  #remainingAfter(list: JsonNode, token: string | undefined): number | undefined {
    const { query, keep } = this.#options;
    if (keep || query.labelSelector || query.fields.length > 0) return undefined;
    const count = token ? list.get('metadata')?.get('remainingItemCount')?.value() : 0;
    return typeof count === 'number' && Number.isSafeInteger(count) && count >= 0 ? count : undefined;
  }

  /** One upstream watch, which lasts a heartbeat by default, because a dead connection looks like a quiet one. */
  async *watch(
    [from]: Position,
    signal: AbortSignal,
    hints?: WatchHints,
  ): AsyncGenerator<Batch & { position: Position }> {
    const { upstream, query } = this.#options;
    if (!hints?.isJustListed) await this.#probe(from, signal);
    const watch = new Watch(upstream, from, signal);
    const asTable = query.form.as === 'Table';
    const what = `a watch of ${resourceName(query.kind)}`;
    let columns: Column[] | undefined;
    try {
      const batches = await this.#open(watch, hints?.seconds ?? query.heartbeatSeconds);
      yield { changes: [], position: [from] };
      for await (const batch of batches) {
        const changes: Change[] = [];
        watch.read(batch, (type, object) => {
          if (asTable) columns = columnsOf(object) ?? columns;
          if (type !== 'ADDED' && type !== 'MODIFIED' && type !== 'DELETED') return;
          for (const item of this.#itemsOf(asTable ? rowsOf(object, columns) : [{ object }]))
            changes.push({ type, item });
        });
        reportAnswer(upstream, what);
        yield { changes, position: [watch.version], isHistory: true };
        changes.length = 0;
        watch.throwIfFailed();
      }
    } catch (error) {
      signal.throwIfAborted();
      reportIfFault(upstream, what, error);
      const failure = this.#meansAbsent(error) ? noLongerServed(upstream, error) : this.#classify(error);
      throw noteIfForbidden(error, failure);
    } finally {
      watch.close();
    }
  }

  /** Throws 410 if the server is behind `version`, as after a restore. It would accept such a watch and stay silent. */
  async #probe(version: string, signal: AbortSignal): Promise<void> {
    const { upstream, query } = this.#options;
    // Without selectors the server reads only one object. A name stays, since the caller's RBAC may need it.
    const fields = query.fields.filter(({ field, equal }) => field === 'metadata.name' && equal);
    const head = await new UpstreamSource({ ...this.#options, query: { ...query, labelSelector: '', fields } }).list(
      { limit: 1 },
      signal,
    );
    // A caller may have the right to watch without that to list. The watch itself will tell.
    if (isAbsent(head)) return;
    if (BigInt(head.position[0]) < BigInt(version)) throw expired('upstream', `${upstream.name} has gone back in time`);
  }

  #open(watch: Watch, seconds: number): Promise<AsyncIterable<JsonNode[]>> {
    return watch.open({
      path: (parameters) => this.#path(parameters),
      headers: this.#headers('one'),
      timeoutSeconds: seconds,
      deadlineMs: silenceLimitMs(seconds),
    });
  }

  #path(parameters: Record<string, string>): string {
    const { kind, namespace, labelSelector, fields, wholeObjects } = this.#options.query;
    const all = {
      ...parameters,
      labelSelector,
      fieldSelector: formatFieldSelector(fields),
      includeObject: wholeObjects ? 'Object' : '',
    };
    const query = new URLSearchParams(Object.entries(all).filter(([, value]) => value));
    return pathOf({ group: kind.group, version: kind.version, resource: kind.resource, namespace }, query);
  }

  #headers(shape: 'list' | 'one'): Headers {
    const { headers, form } = this.#options.query;
    return { ...headers, accept: mediaTypeOf(form, shape) };
  }

  #itemsOf(entries: readonly Omit<NewItem, 'workspace'>[]): Item[] {
    const { workspace, annotatesObjects, keep } = this.#options;
    const items = entries.map(({ object, row }) => ({
      workspace: workspace ?? annotationOf(object, clusterAnnotation) ?? '',
      object,
      row,
    }));
    if (annotatesObjects) for (const item of items) addClusterAnnotations(item.object, item.workspace);
    return keep ? items.filter(keep) : items;
  }

  /** Whether the error proves that the caller has nothing here. */
  #meansAbsent(error: unknown): error is StatusError {
    return hasCode(error, 404) || isDenial(this.#options.upstream, error);
  }

  /**
   * A 410 or a 429 keeps its code, another 4xx about the request is `RejectedBySource`, and all else means that the upstream is
   * down.
   */
  #classify(error: unknown): StatusError {
    const isClientError = error instanceof StatusError && error.code < 500 && ![403, 408, 429].includes(error.code);
    const down = asUnavailable(this.#options.upstream, error);
    return isClientError && error.code !== 410 ? new RejectedBySource(error, down) : isClientError ? error : down;
  }
}

/** The texts of `Warning: 299 - "text"` headers. */
function warningsOf(headers: Headers): string[] {
  return [headers.warning ?? []]
    .flat()
    .flatMap((header) => /^299 \S+ "(.*)"$/.exec(header)?.[1]?.replace(/\\(.)/g, '$1') ?? []);
}
