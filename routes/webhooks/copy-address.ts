/** Where a review goes when each member has its own copy of the operator. */
import { memberCaAnnotation, nameInCopy, workspacePlaceholder } from '../../lib/kube/copy-names.ts';
import { kcpSender } from '../../lib/kube/relay-url.ts';
import { getRequest, type WorkspaceId } from '../../lib/kube/resource.ts';
import { messageOf } from '../../lib/kube/status.ts';
import type { WebhookCall } from '../../upstream/webhook.ts';
import type { VirtualWorkspaceClient } from '../../workspaces/virtual-workspace-client.ts';
import type { RelayedWebhook } from './relay.ts';

export type Address = Pick<WebhookCall, 'clientConfig' | 'certificateName'>;

/**
 * The address is made from the source and the member's id alone, so nothing that a tenant or its copy writes can move
 * it. A URL without the placeholder is a server that the provider runs for all tenants.
 */
export async function copyAddress(
  { webhook: { clientConfig }, annotations }: RelayedWebhook,
  virtualWorkspace: VirtualWorkspaceClient,
  member: WorkspaceId,
  signal: AbortSignal,
): Promise<Address> {
  const { url, service } = clientConfig;
  if (!service && !url?.includes(workspacePlaceholder)) return { clientConfig };
  if (member === kcpSender) throw new Error("kcp's conversions name no workspace, so no tenant's copy may get them");
  const secret = annotations[memberCaAnnotation];
  const caBundle = secret ? await caInMember(secret, virtualWorkspace, member, signal) : clientConfig.caBundle;
  if (!service) return { clientConfig: { url: url?.replaceAll(workspacePlaceholder, member), caBundle } };
  return {
    clientConfig: { service: { ...service, name: nameInCopy(service.name, member) }, caBundle },
    // Every copy is configured with the manifest's Service name, and so has a certificate for that.
    certificateName: `${service.name}.${service.namespace}.svc`,
  };
}

/** Read under the member's grant, for each review, so that it verifies this member's copy and no other. */
async function caInMember(
  secret: string,
  virtualWorkspace: VirtualWorkspaceClient,
  member: WorkspaceId,
  signal: AbortSignal,
): Promise<string> {
  const [namespace, name] = secret.split('/');
  try {
    if (!namespace || !name) throw new Error(`${memberCaAnnotation} must be NAMESPACE/NAME`);
    const request = getRequest({ group: '', version: 'v1', resource: 'secrets', namespace, name });
    const { item } = await (await virtualWorkspace.member(member, signal)).send(request, signal);
    const ca = item?.object.get('data')?.get('ca.crt')?.text();
    if (ca) return ca;
    throw new Error('it has no ca.crt');
  } catch (error) {
    throw new Error(`the CA of this workspace's copy is not in its Secret ${secret}: ${messageOf(error)}`, {
      cause: error,
    });
  }
}
