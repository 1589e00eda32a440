/** The guard's refusals. Controllers copy them into Events, so none tells a member of another. */
import { forbidden, invalid } from '../../lib/kube/errors.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { StatusError } from '../../lib/kube/status.ts';
import { withPrefix } from '../flat/names.ts';
import type { Tie } from '../flat/ties.ts';

const quote = (text: string): string => JSON.stringify(text.slice(0, 300));

export function tiedToHome({ to, field, value, claim }: Tie, workspace: WorkspaceId): StatusError {
  const what = claim
    ? `the claim ${quote(`${value}/${claim.name}`)}`
    : `the ${to === 'volume' ? 'PersistentVolume' : 'Node'} ${quote(value)}`;
  return invalid(
    field,
    `${what} is in home, and an object in ${workspace} can only be tied to its own. ` +
      `For one of ${workspace}, put ${withPrefix(workspace, '')} before its ${claim ? 'namespace' : 'name'}. ` +
      'Run a controller that chooses among all workspaces with `wildgate each`',
  );
}

export const meantForMember = ({ field, value }: Tie, { kind }: Kind, workspace: WorkspaceId): StatusError =>
  invalid(
    field,
    `${quote(value)} is in workspace ${workspace}, but this ${kind} is in home, and can only be tied to what home has. ` +
      `Write to /clusters/${workspace}, or run the controller with \`wildgate each\``,
  );

export const flatNameInHome = ({ field, value }: Tie, home: WorkspaceId): StatusError =>
  invalid(
    field,
    `${quote(value)} is a flat name, which home would store as it is and not understand. ` +
      `Leave out ${withPrefix(home, '')}, or run the controller with \`wildgate each\``,
  );

export const ownedFromElsewhere = (kind: string, name: string, workspace: WorkspaceId): StatusError =>
  invalid(
    'metadata.ownerReferences',
    `the owner, ${kind.slice(0, 100)} ${quote(name)}, is in another workspace, so the garbage collector of ${workspace} ` +
      'would delete this object. Leave the owner out, or run the controller with `wildgate each`',
  );

export const overwritesFact = ({ kind }: Kind, name: string, about: string, workspace: WorkspaceId): StatusError =>
  forbidden(
    `the ${kind} ${quote(name)} holds ${about} of workspace ${workspace}, and this write may put another cluster's there. ` +
      `Write to /clusters/${workspace}, or run the controller with \`wildgate each\``,
  );

export const tooManyToCheck = (what: string, limit: number): StatusError =>
  new StatusError(422, `The flat view checks at most ${limit} ${what} in one write. Use /clusters/<workspace>.`);
