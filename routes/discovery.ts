import { aggregatedMediaType, aggregatedVersionOf } from '../lib/kube/accept.ts';
import {
  aggregatedList,
  apiGroup,
  apiGroupList,
  apiResourceList,
  apiVersions,
  groupsOf,
} from '../lib/kube/discovery-write.ts';
import { notServed } from '../lib/kube/errors.ts';
import { apiVersionOf } from '../lib/kube/resource.ts';
import type { DiscoveryPath } from '../lib/kube/url.ts';
import { advertised } from '../workspaces/discovery/advertised.ts';
import { sendDocument } from './document.ts';
import type { RequestContext } from './request-context.ts';

export async function discovery(context: RequestContext, path: DiscoveryPath): Promise<void> {
  const { virtualWorkspace, coverage, response, signal } = context;
  const { kinds, warnings, failure } = await advertised(
    virtualWorkspace,
    coverage,
    path.type === 'resources' ? path : undefined,
    signal,
  );
  context.workspace = coverage.one;
  response.warn(warnings);
  const groups = groupsOf(kinds);

  if (path.type === 'resources' || path.type === 'group') {
    const group = groups.find(({ name }) => name === path.group);
    if (path.type === 'resources' && group?.versions[0]?.isStale && failure) throw failure;
    if (group)
      return sendDocument(
        context,
        path.type === 'group' ? apiGroup(group) : apiResourceList(path, group.versions[0]?.kinds ?? []),
      );
    if (failure) throw failure;
    // Many clients ask for `/api/v1` without checking that it is listed, so it is served even when empty.
    if (path.type === 'resources' && apiVersionOf(path) === 'v1')
      return sendDocument(context, apiResourceList(path, []));
    throw notServed(path.type === 'group' ? path.group : apiVersionOf(path));
  }

  if (failure && kinds.length === 0) throw failure;
  const own = groups.filter(({ name }) => (name === '') === (path.type === 'versions'));
  const form = aggregatedVersionOf(context.headers.accept);
  if (form) sendDocument(context, aggregatedList(own, form), { contentType: aggregatedMediaType(form) });
  else sendDocument(context, path.type === 'versions' ? apiVersions(own[0]) : apiGroupList(own));
}
