import type { Item } from '../../lib/kube/item.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { Snapshot } from '../../workspaces/sources/merged-list.ts';
import type { ListQuery } from '../../workspaces/sources/source.ts';
import type { Coverage } from '../../workspaces/virtual-workspace-client.ts';
import type { ViewContext } from '../view.ts';

export interface Search extends Pick<ListQuery, 'kind'>, Partial<Pick<ListQuery, 'fields' | 'labelSelector'>> {
  coverage: Coverage;
  skipUnavailable?: boolean;
  matches?: (item: Item) => boolean;
}

/** Whether the caller can see an object whose metadata matches, in any namespace. What it may not list does not count. */
export async function seesAny(
  { virtualWorkspace }: ViewContext,
  { kind, fields = [], labelSelector = '', coverage, skipUnavailable, matches = () => true }: Search,
  signal: AbortSignal,
): Promise<boolean> {
  const query: ListQuery = {
    kind,
    verb: 'list',
    labelSelector,
    fields,
    form: { as: 'PartialObjectMetadata', version: 'v1' },
    wholeObjects: false,
    headers: {},
    heartbeatSeconds: 0,
  };
  try {
    const snapshot = await Snapshot.take(virtualWorkspace.sources(query, coverage).value, { skipUnavailable }, signal);
    for await (const page of snapshot.pages(signal)) if (Array.from(page).some(matches)) return true;
    return false;
  } catch (error) {
    if (hasCode(error, 403)) return false;
    throw error;
  }
}
