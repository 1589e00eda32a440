/** The refusals of a strict token. */
import { forbidden } from '../../lib/kube/errors.ts';
import { type ApiRequest, resourceName, type WorkspaceId } from '../../lib/kube/resource.ts';
import { StatusError } from '../../lib/kube/status.ts';

/** `isInMembers` tells whether the view has the members' objects of this resource too. */
export function writesToHome(request: ApiRequest, isInMembers: boolean): StatusError {
  const { namespace } = request;
  const what = `${resourceName(request)}${namespace === undefined ? '' : ` in the namespace "${namespace}"`}`;
  const ways =
    namespace === undefined
      ? `For a member, ${isInMembers ? 'put <id>-- before the name, or ' : ''}use /clusters/<id> or \`wildgate each\``
      : `For a member, write <id>--${namespace}, or use /clusters/<id> or \`wildgate each\`. For home, add --home-namespace ${namespace}`;
  return forbidden(
    `the token is strict, and this write to ${what} has no member's prefix, so it would change home. ${ways}`,
  );
}

/** Another member's name is not quoted, because controllers copy errors into the tenant's status. */
export const storesFlatName = (name: string | undefined, workspace: WorkspaceId): StatusError =>
  new StatusError(
    422,
    `The token is strict, and this write would store ${name === undefined ? "another member's flat name" : `the flat name "${name}"`} ` +
      `in workspace ${workspace}, where it means nothing. Have it translated by a profile or the config's flat settings, ` +
      `or use /clusters/${workspace} or \`wildgate each\`.`,
  );
