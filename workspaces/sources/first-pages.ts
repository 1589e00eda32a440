/** What a member's first page says about the resource itself: that it lacks it, or serves another kind under its name. */
import { disagreement, findKind, kindKey, sameKindAndScope } from '../../lib/kube/kinds.ts';
import { isAmong, resourceName } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import type { Workspace } from '../membership.ts';
import { type Absence, type Chunk, isAbsent, type ListQuery, type Source } from './source.ts';

/** Reads the first pages of one list, or of each try of one watch. */
export function firstPages(source: Source, workspace: Workspace, query: ListQuery): Source['list'] {
  const { upstream, discoveryCache } = workspace;
  const { kind, cache, crdNames } = query;
  const store = cache?.store.takes(kind) ? cache.store : undefined;
  const key = `${source.key} ${kindKey(kind)}`;
  /** The last answer, if it said that the member lacks the resource. */
  let lacking: { absence: Absence; at: number } | undefined;
  const mayHaveAppeared = (since: number): boolean =>
    !crdNames || crdNames.isDue(upstream, kind, since) || findKind(discoveryCache.kinds, kind) !== undefined;

  return async (page, signal) => {
    if (lacking) store?.noteLacking(key, true);
    if (lacking && !mayHaveAppeared(lacking.at)) return lacking.absence;
    try {
      const result = await skipIfKindDiffers(await source.list(page, signal), workspace, query);
      const isLacking = isAbsent(result) && result.refusal?.code === 404;
      lacking = isLacking && query.verb === 'watch' ? { absence: result, at: upstream.clock.now() } : undefined;
      if (lacking || !isAbsent(result)) store?.noteLacking(key, isLacking);
      return result;
    } catch (error) {
      if (!hasCode(error, 503) || !store?.wasLacking(key)) throw error;
      if (query.verb === 'watch') store.noteLacking(key, true);
      if (!cache?.acceptsLastKnown && !cache?.notOlderThan) throw error;
      return {
        absent: true,
        warnings: [`${error.message} It did not serve ${resourceName(kind)} when it last answered.`],
      };
    }
  };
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
