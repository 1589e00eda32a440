/** Refuses a write that ties an object to another workspace's Node, volume, claim, Service or account. */
import { fanOut } from '../../lib/async/fan-out.ts';
import { resourceName, type WorkspaceId } from '../../lib/kube/resource.ts';
import { formatLabelSelector } from '../../lib/kube/selectors.ts';
import { jsonStruct } from '../../lib/kube/struct.ts';
import { isPathSegment } from '../../lib/kube/url.ts';
import { kindLookup } from '../../workspaces/discovery/served-kinds.ts';
import type { WorkspaceClient } from '../../workspaces/workspace-client.ts';
import { maxLabelLength, workspaceOf } from '../flat/aliases.ts';
import { nodes, persistentVolumes } from '../flat/built-in-kinds.ts';
import { parseFlatName } from '../flat/names.ts';
import { isServedFrom } from '../flat/placement.ts';
import type { FlatScope } from '../flat/scope.ts';
import { hostnameLabel, type Tie, tieFields, tiesOf } from '../flat/ties.ts';
import type { ViewContext } from '../view.ts';
import { flatNameInHome, meantForMember, tiedToHome, tooManyToCheck } from './errors.ts';
import type { PendingWrite } from './pending-write.ts';
import { seesAny } from './search.ts';

/** Each name without a prefix costs a request to home. */
const maxLookups = 500;
const outsideLabels = /^(?!\/metadata\/(labels|finalizers|ownerReferences))/;

const resources = {
  node: { ...nodes, namespaced: false },
  hostname: { ...nodes, namespaced: false },
  volume: { ...persistentVolumes, namespaced: false },
  claim: { group: '', resource: 'persistentvolumeclaims', namespaced: true },
};

type ObjectTie = Tie & { to: keyof typeof resources };

const keyOf = ({ to, value, claim }: Tie): string => JSON.stringify([to, value, claim?.name]);

export async function assertTiesHold(context: ViewContext, pending: PendingWrite): Promise<void> {
  const { request, kind, workspace, scope } = pending.write;
  if (request.subresource === 'scale') return;
  const name = resourceName(kind) + (request.subresource === 'binding' ? '/binding' : '');
  const meant = tieFields.has(name) ? await pending.meant(outsideLabels) : undefined;
  const isHome = workspace.id === scope.home;
  // In home a prefix is suspect, and in a member its absence. Translation has refused another member's prefix there.
  const suspects = (meant ? tiesOf(meant, name) : []).filter((tie) =>
    isHome
      ? namedWorkspace(tie, scope) !== undefined
      : tie.to in resources && workspaceOf(tie.value, scope) !== workspace.id,
  );
  if (suspects.length === 0) return;

  const stored = await pending.stored();
  const held = stored ? tiesOf(jsonStruct(stored), name) : [];
  const heldKeys = new Set(held.map(keyOf));
  const byKey = new Map(suspects.map((tie) => withClaimName(tie, held)).map((tie) => [keyOf(tie), tie]));
  const added = [...byKey].flatMap(([key, tie]) => (heldKeys.has(key) ? [] : [tie]));
  if (isHome) return assertNoneInHome(added, pending);

  if (added.length > maxLookups) throw tooManyToCheck('names of Nodes and volumes without a prefix', maxLookups);
  const found = await fanOut(
    added as ObjectTie[],
    (tie, signal) => meansHome(context, tie, pending, signal),
    context.signal,
  );
  const tie = added[found.indexOf(true)];
  if (tie) throw tiedToHome(tie, workspace.id);
}

/** A patch may change a claim's namespace and keep its name. */
const withClaimName = (tie: Tie, held: readonly Tie[]): Tie =>
  tie.claim && tie.claim.name === undefined
    ? { ...tie, claim: { ...tie.claim, name: held.find(({ claim }) => claim)?.claim?.name } }
    : tie;

/** The workspace whose prefix the value has. */
function namedWorkspace({ to, value }: Tie, scope: FlatScope): WorkspaceId | undefined {
  const name = to === 'account' ? /^system:serviceaccounts?:([^:]*)/.exec(value)?.[1] : value;
  const id = workspaceOf(name ?? '', scope);
  return id !== undefined && (id === scope.home || scope.isKnown(id)) ? id : undefined;
}

/** Home stores references as they are given, and its own API server knows no flat names. */
function assertNoneInHome([tie]: readonly Tie[], { write: { kind, scope } }: PendingWrite): void {
  const id = tie && namedWorkspace(tie, scope);
  if (!tie || id === undefined) return;
  throw id === scope.home ? flatNameInHome(tie, id) : meantForMember(tie, kind, id);
}

/** Whether the controller can see what the tie names in home. If so it meant that, even if the member has a namesake. */
async function meansHome(
  context: ViewContext,
  tie: ObjectTie,
  { write: { workspace, scope } }: PendingWrite,
  signal: AbortSignal,
): Promise<boolean> {
  const resource = resources[tie.to];
  const { workspace: id, name } = parseFlatName(tie.value, scope.home);
  if (id !== scope.home || name === undefined || !isServedFrom(id, resource, scope)) return false;
  const inHome =
    (await has(context.virtualWorkspace.home, tie, name, signal)) ||
    (tie.to === 'hostname' && (await homeHasHostname(context, name, signal)));
  // Where the config keeps members' objects out of the view, they have no flat name, and a plain one may mean them.
  return inHome && (isServedFrom(workspace.id, resource, scope) || !(await has(workspace, tie, name, signal)));
}

async function has(workspace: WorkspaceClient, { to, claim }: ObjectTie, value: string, signal: AbortSignal) {
  const place = claim ? { namespace: value, name: claim.name ?? '' } : { name: value };
  if (!Object.values(place).every(isPathSegment)) return false;
  const { uid, refusal } = await workspace.lookUp({ ...resources[to], version: 'v1', ...place }, 'get', signal);
  return uid !== undefined && !refusal && uid === (claim?.uid || uid);
}

async function homeHasHostname(context: ViewContext, name: string, signal: AbortSignal) {
  const kind = kindLookup(context.virtualWorkspace, [])('', 'Node');
  if (!kind || name.length > maxLabelLength || !/^[a-z0-9]([\w.-]*[a-z0-9])?$/i.test(name)) return false;
  const labelSelector = formatLabelSelector([{ key: hostnameLabel, operator: 'In', values: [name] }]);
  return seesAny(context, { kind, labelSelector, coverage: { members: false, home: true } }, signal);
}
