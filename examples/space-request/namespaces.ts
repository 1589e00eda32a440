// Makes and deletes a Space's namespaces. It never touches one that it did not make.
import type * as k8s from '@kubernetes/client-node';
import { asApply, ignoreNotFound } from '../control-loop.ts';
import { fieldManager, labels, type Space, type SpaceNamespace, type Tier } from './api.ts';
import { core, rbac } from './client.ts';
import { flatName } from './names.ts';

const rbacGroup = 'rbac.authorization.k8s.io';
const roleName = 'space-tier';

export const readNamespace = (name: string): Promise<k8s.V1Namespace | undefined> =>
  core.readNamespace({ name }).catch(ignoreNotFound);

const belongsTo = (space: Space, { metadata }: k8s.V1Namespace): boolean =>
  metadata?.labels?.[labels.spaceUid] === space.metadata.uid;

/**
 * Keeps the Space's namespace if it is usable. Otherwise adds a counter until the name is neither taken nor
 * terminating.
 */
export async function chooseNamespace(space: Space, member: string, suffix: string): Promise<SpaceNamespace> {
  const isUsable = async (name: string): Promise<boolean> => {
    const found = await readNamespace(flatName(space, member, name));
    return !found || (belongsTo(space, found) && !found.metadata?.deletionTimestamp);
  };
  const known = space.status?.namespaces?.find((other) => other.member === member && other.suffix === suffix);
  if (known && (await isUsable(known.name))) return known;

  const first = `${space.metadata.name}-${suffix}`;
  for (let count = 1; count < 1000; count++) {
    const name = count === 1 ? first : `${first}-${count}`;
    if (await isUsable(name)) return { member, name, suffix };
  }
  throw new Error(`Too many namespaces in ${member} are called ${first}.`);
}

/** Makes the namespace, and in it the Tier's service account with the Tier's rights. */
export async function provision(space: Space, wanted: SpaceNamespace, { spec }: Tier): Promise<SpaceNamespace> {
  const namespace = flatName(space, wanted.member, wanted.name);
  const ownerLabels = { [labels.space]: space.metadata.name, [labels.spaceUid]: space.metadata.uid };
  // A create, because an apply would take over a namespace that someone else has just made.
  const made =
    (await readNamespace(namespace)) ??
    (await core.createNamespace({ body: { metadata: { name: namespace, labels: ownerLabels } } }));
  if (!belongsTo(space, made)) throw new Error(`The namespace ${wanted.name} belongs to someone else.`);

  const applying = (apiVersion: string, kind: string, name: string, content?: object) => {
    const body = { apiVersion, kind, metadata: { namespace, name }, ...content };
    return { namespace, name, body, fieldManager, force: true };
  };
  const name = spec.serviceAccount;
  const account = await core.patchNamespacedServiceAccount(applying('v1', 'ServiceAccount', name), asApply);
  await rbac.patchNamespacedRole(applying(`${rbacGroup}/v1`, 'Role', roleName, { rules: spec.rules }), asApply);
  const binding = {
    roleRef: { apiGroup: rbacGroup, kind: 'Role', name: roleName },
    subjects: [{ kind: 'ServiceAccount', namespace, name }],
  };
  await rbac.patchNamespacedRoleBinding(applying(`${rbacGroup}/v1`, 'RoleBinding', roleName, binding), asApply);
  return { ...wanted, serviceAccount: { name, uid: account.metadata?.uid } };
}

/** Starts the namespace's deletion. Its tokens lose their rights first, as it may linger for any length of time. */
export async function release(space: Space, { member, name }: SpaceNamespace): Promise<void> {
  const namespace = flatName(space, member, name);
  const found = await readNamespace(namespace);
  if (!found || !belongsTo(space, found)) return;
  await rbac.deleteNamespacedRoleBinding({ namespace, name: roleName }).catch(ignoreNotFound);
  if (found.metadata?.deletionTimestamp) return;
  await core.deleteNamespace({ name: namespace, body: { preconditions: { uid: found.metadata?.uid } } });
}
