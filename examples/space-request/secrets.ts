// Keeps a Secret with a kubeconfig beside a request, for each namespace of its Space.
import * as k8s from '@kubernetes/client-node';
import { asApply, ignoreNotFound } from '../control-loop.ts';
import {
  apiVersion,
  fieldManager,
  group,
  labels,
  type Member,
  memberType,
  type RequestKey,
  type Space,
  type SpaceNamespace,
  type SpaceRequest,
} from './api.ts';
import { core, read } from './client.ts';
import { digest, flatName, requestDigest } from './names.ts';

const renewAt = `${group}/renew-at`;
/** The annotation with a hash of the kubeconfig and its inputs. A tenant that forges it only spoils its own Secret. */
const checksum = `${group}/checksum`;

interface Target extends SpaceNamespace {
  server: Member['spec']['server'];
  lifetimeSeconds?: number;
}

/**
 * Writes the Secrets, and returns the request's status fields. All names come from the Space, which no tenant can
 * write.
 */
export async function deliverSecrets(request: SpaceRequest, space: Space): Promise<SpaceRequest['status']> {
  const { placement, namespaces = [], tokenLifetimeSeconds: lifetimeSeconds } = space.status ?? {};
  const member = placement && (await read<Member>(memberType, { name: placement.member }));
  if (!member) throw new Error(`The member of Space ${space.metadata.name} has left.`);
  const { server } = member.spec;

  const namespaceAccess = [];
  for (const namespace of namespaces) {
    const secretRef = `${space.metadata.name}-${namespace.suffix}`;
    await ensureSecret(request, space, secretRef, { ...namespace, server, lifetimeSeconds });
    namespaceAccess.push({ name: namespace.name, secretRef });
  }
  const inUse = namespaceAccess.map(({ secretRef }) => secretRef);
  await deleteSecrets(request.metadata, inUse);
  return { targetClusterURL: server.url, namespaceAccess };
}

/** The owner reference does this too, but only where a garbage collector runs. */
export async function deleteSecrets(request: RequestKey, except: string[] = []): Promise<void> {
  const { namespace } = request;
  const labelSelector = `${labels.request}=${requestDigest(request)}`;
  for (const { metadata } of (await core.listNamespacedSecret({ namespace, labelSelector })).items) {
    const name = metadata?.name;
    if (name && !except.includes(name)) await core.deleteNamespacedSecret({ namespace, name }).catch(ignoreNotFound);
  }
}

async function ensureSecret({ metadata: request }: SpaceRequest, space: Space, name: string, target: Target) {
  const { namespace, uid } = request;
  const found = await core.readNamespacedSecret({ namespace, name }).catch(ignoreNotFound);
  if (found && !found.metadata?.ownerReferences?.some((owner) => owner.uid === uid)) {
    throw new Error(`The Secret ${name} is in the way: this request does not own it.`);
  }
  if (found && isCurrent(found, target)) return;

  const { token, expirationTimestamp } = await requestToken(space, target);
  const kubeconfig = Buffer.from(kubeconfigFor(target, token)).toString('base64');
  const halfway = new Date((Date.now() + expirationTimestamp.getTime()) / 2);
  const metadata = {
    namespace,
    name,
    labels: { [labels.request]: requestDigest(request) },
    annotations: { [renewAt]: halfway.toISOString(), [checksum]: checksumOf(target, kubeconfig) },
    ownerReferences: [{ apiVersion, kind: 'SpaceRequest', name: request.name, uid, controller: true }],
  };
  const body = { apiVersion: 'v1', kind: 'Secret', metadata, data: { kubeconfig } };
  await core.patchNamespacedSecret({ namespace, name, body, fieldManager, force: true }, asApply);
}

function isCurrent({ metadata, data }: k8s.V1Secret, target: Target): boolean {
  const { [renewAt]: due = '', [checksum]: sum } = metadata?.annotations ?? {};
  return Date.now() < Date.parse(due) && sum === checksumOf(target, data?.kubeconfig);
}

const checksumOf = ({ server, serviceAccount, lifetimeSeconds }: Target, kubeconfig?: string): string =>
  digest(server, serviceAccount?.uid, lifetimeSeconds, kubeconfig);

async function requestToken(space: Space, target: Target): Promise<k8s.V1TokenRequestStatus> {
  const namespace = flatName(space, target.member, target.name);
  const { name = '', uid } = target.serviceAccount ?? {};
  // With the UID, the server refuses a token for another account that has taken the provisioned one's name.
  const body = { metadata: { uid }, spec: { audiences: [], expirationSeconds: target.lifetimeSeconds } };
  const { status } = await core.createNamespacedServiceAccountToken({ namespace, name, body });
  if (!status) throw new Error(`${target.member} issued no token.`);
  return status;
}

/** The kubeconfig points at the member and not at the gateway, so it holds the namespace's real name. */
function kubeconfigFor({ member, name, server }: Target, token: string): string {
  return k8s.dumpYaml({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    clusters: [{ name: member, cluster: { server: server.url, 'certificate-authority-data': server.caData } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: member, user: name, namespace: name } }],
  });
}
