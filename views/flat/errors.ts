/** The errors that only the flat view returns. */
import { badBody, badParameter, forbidden, invalid } from '../../lib/kube/errors.ts';
import { type GroupResource, resourceName, type WorkspaceId } from '../../lib/kube/resource.ts';
import { StatusError } from '../../lib/kube/status.ts';

const quote = (text: string): string => JSON.stringify(text.slice(0, 300));

export const crossesWorkspaces = (field: string, value: string, workspace: WorkspaceId): StatusError =>
  invalid(
    field,
    `${quote(value)} is in another workspace, and an object in ${workspace} can only refer to its own. ` +
      'Run a controller that chooses among all workspaces with `wildgate each`',
  );

export const impossibleName = (field: string, value: string): StatusError =>
  invalid(
    field,
    `nothing can be called ${quote(value)} in the flat view. A member's name is <id>--<name>, ` +
      "and home's has no prefix unless the name itself holds --",
  );

export const differsFromPath = (field: string, value: string, expected: string): StatusError =>
  badBody(`its ${field} is ${quote(value)}, but the path says ${quote(expected)}`);

/** A 403 and not a 404: the object may exist, and after a 404 a garbage collector would delete its dependents. */
export const servedFromHomeOnly = (resource: GroupResource, workspace: WorkspaceId): StatusError =>
  forbidden(
    `the flat view serves ${resourceName(resource)} from home only. ` +
      `Use /clusters/${workspace} or \`wildgate each\`, or change flat.placement in the gateway's config`,
  );

export const servedFromMembersOnly = (resource: GroupResource): StatusError =>
  forbidden(
    `the flat view serves ${resourceName(resource)} from members only, and a name without a prefix means home. ` +
      "Put a member's id before the namespace or cluster-scoped name, as in <id>--default",
  );

export const inexactSelector = (parameter: string, term: string): StatusError =>
  badParameter(
    parameter,
    term,
    'the flat view cannot apply it exactly, because workspaces store this value under different names. ' +
      'Ask within one namespace, filter in the client, or use /clusters/<workspace>',
  );

export const deletesAcrossWorkspaces = (resource: GroupResource): StatusError =>
  new StatusError(
    400,
    `This deletecollection of ${resourceName(resource)} is not confined to one workspace. ` +
      'Give a namespace, delete by name, or use /clusters/<workspace>.',
  );

/** 404 makes the namespace controller fall back to a list, which is empty, and go on. */
export const nothingToDelete = (resource: GroupResource): StatusError =>
  new StatusError(404, `The flat view can hold no ${resourceName(resource)} that match this deletecollection.`);

export const pathTooDeep = (limit: number): StatusError =>
  new StatusError(400, `A path in a JSON patch or a field selector has more than ${limit} steps.`);

export const leavesGrant = (): StatusError =>
  new StatusError(
    403,
    "its change takes the object outside the names or labels that this workspace has granted. Tell the export's provider",
  );

export const namesAnotherWorkspace = (workspace: WorkspaceId): StatusError =>
  new StatusError(
    422,
    `its change names another workspace, and an object in ${workspace} can only refer to its own. Tell the export's provider`,
  );
