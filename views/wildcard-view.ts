/** `/clusters/*`: all members, with their names as they are. */
import { badParameter } from '../lib/kube/errors.ts';
import type { Column, Item } from '../lib/kube/item.ts';
import { isReview } from '../lib/kube/resource.ts';
import { isWorkspaceName } from '../lib/kube/url.ts';
import { findWorkspace } from './find-workspace.ts';
import { untranslatedCollection } from './member-view.ts';
import { namedMember } from './named-member.ts';
import { selfReviewPlan } from './reviews/self-review.ts';
import { subjectReviewPlan } from './reviews/subject-review.ts';
import { objectPlan, type View, type ViewContext } from './view.ts';

/** Chooses a workspace in a request, and reports the one that was used in an answer. */
export const clusterHeader = 'x-kubernetes-cluster';

export const wildcardView: View = {
  /** The header, or else a token for one workspace, narrows the view to that member. */
  async coverage(context, request) {
    const header = context.headers[clusterHeader]?.toString();
    if (header !== undefined && !isWorkspaceName(header))
      throw badParameter('X-Kubernetes-Cluster', header, "it must be a workspace's id or path");
    const inScope = context.virtualWorkspace.caller.scope.workspaces;
    const narrowed =
      header ??
      (inScope?.length === 1 ? inScope[0] : request && context.services.kubectlSessions.workspaceOf(context, request));
    return narrowed === undefined
      ? { members: true, home: false, withMembersApi: true }
      : { one: await namedMember(context, narrowed, request), withMembersApi: true };
  },

  async resolveCollection(context, { request }) {
    const plan = await untranslatedCollection(context, request);
    return { ...plan, translateOut: (item) => withWorkspaceColumn(context, item) };
  },

  async resolveObject(context, { request }) {
    const review = isReview(request)
      ? ((await subjectReviewPlan(context, request, 'wildcard')) ?? (await selfReviewPlan(context, request, undefined)))
      : undefined;
    if (review) return review;
    const { one } = context.coverage;
    const plan = one ? objectPlan(request, one) : await findWorkspace(context, request);
    if (!one && plan.workspace !== context.virtualWorkspace.home)
      context.services.kubectlSessions.noteFound(context, request, plan.workspace.id);
    return { ...plan, translateOut: (item) => withWorkspaceColumn(context, item) };
  },
};

const workspaceColumn: Column = {
  name: 'Workspace',
  type: 'string',
  format: '',
  description: 'The workspace that holds the object.',
  priority: 0,
};

function withWorkspaceColumn({ virtualWorkspace, coverage }: ViewContext, item: Item): Item {
  const { workspace, row } = item;
  if (!row) return item;
  const name = coverage.one?.name ?? virtualWorkspace.memberById(workspace)?.path ?? workspace;
  return { ...item, row: { columns: [workspaceColumn, ...row.columns], cells: [name, ...row.cells] } };
}
