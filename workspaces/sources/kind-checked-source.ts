import { disagreement, findKind, kindKey, sameKindAndScope } from '../../lib/kube/kinds.ts';
import { isAmong, resourceName } from '../../lib/kube/resource.ts';
import { isTransient } from '../../lib/kube/status.ts';
import { originOf } from '../../upstream/upstream.ts';
import type { Workspace } from '../membership.ts';
import {
  type Absence,
  type Batch,
  type Chunk,
  isAbsent,
  type ListQuery,
  type Page,
  type Position,
  type Source,
} from './source.ts';

/** A member's source, whose first page also tells whether the member lacks the resource, or has another kind under its name. */
export class KindCheckedSource implements Source {
  readonly key: string;
  readonly origin: string;
  readonly #source: Source;
  readonly #workspace: Workspace;
  readonly #query: ListQuery;
  /** A watch's last answer, if it said that the member lacks the resource. */
  #lacking: { absence: Absence; at: number } | undefined;

  constructor(source: Source, workspace: Workspace, query: ListQuery) {
    this.key = source.key;
    this.origin = originOf(workspace.upstream);
    this.#source = source;
    this.#workspace = workspace;
    this.#query = query;
  }

  watch(from: Position, signal: AbortSignal): AsyncIterable<Batch> {
    return this.#source.watch(from, signal);
  }

  async list(page: Page, signal: AbortSignal): Promise<Chunk | Absence> {
    if (page.at) return this.#source.list(page, signal);
    const { kind, verb, cache } = this.#query;
    const store = cache?.store.takes(kind) ? cache.store : undefined;
    const key = `${this.key} ${kindKey(kind)}`;
    if (this.#lacking) store?.noteLacking(key, true);
    if (this.#lacking && !this.#mayHaveAppeared(this.#lacking.at)) return this.#lacking.absence;
    try {
      const result = await skipIfKindDiffers(await this.#source.list(page, signal), this.#workspace, this.#query);
      const isLacking = isAbsent(result) && result.refusal?.code === 404;
      this.#lacking =
        isLacking && verb === 'watch' ? { absence: result, at: this.#workspace.upstream.clock.now() } : undefined;
      if (this.#lacking || !isAbsent(result)) store?.noteLacking(key, isLacking);
      return result;
    } catch (error) {
      if (!isTransient(error) || !store?.wasLacking(key)) throw error;
      if (verb === 'watch') store.noteLacking(key, true);
      if (!cache?.acceptsLastKnown && !cache?.notOlderThan) throw error;
      return {
        absent: true,
        warnings: [`${error.message} It did not serve ${resourceName(kind)} when it last answered.`],
      };
    }
  }

  #mayHaveAppeared(since: number): boolean {
    const { upstream, discoveryCache } = this.#workspace;
    const { kind, crdNames } = this.#query;
    return !crdNames || crdNames.isDue(upstream, kind, since) || findKind(discoveryCache.kinds, kind) !== undefined;
  }
}

/** A member that serves another kind under the resource's name, or lacks the version, is left out with a warning. */
async function skipIfKindDiffers(
  result: Chunk | Absence,
  { upstream, discoveryCache }: Workspace,
  { kind }: ListQuery,
): Promise<Chunk | Absence> {
  if (isAbsent(result) && result.refusal?.code !== 404) return result;
  const { kinds } = await discoveryCache.recent();
  let own = findKind(kinds, kind);
  if (own ? !sameKindAndScope(own, kind) : !isAbsent(result))
    own = findKind((await discoveryCache.groupVersion(kind)).kinds, kind);

  if (own && !sameKindAndScope(own, kind)) return { absent: true, warnings: [disagreement(upstream.name, own, kind)] };
  if (own || !isAbsent(result) || !isAmong(kinds, kind)) return result;
  return {
    ...result,
    warnings: [`${upstream.name} is left out of ${resourceName(kind)}: it does not serve version ${kind.version}.`],
  };
}
