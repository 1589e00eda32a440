/** On kcp a binding is ready whether or not its provider's webhooks are in force, so `bind` waits for them first. */
import { SettingsError } from '../../config/settings-error.ts';
import { exportLabel } from '../../lib/kube/published.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { copyName, isRelayOnly } from '../../workspaces/webhooks/copies.ts';
import { isCarrier, isCopy, markedKinds, type MarkedObject } from '../../workspaces/webhooks/marked.ts';
import type { BindClient } from './client.ts';

/** Throws unless each of the export's webhook configurations has the copy that kcp calls. */
export async function awaitWebhookCopies(provider: BindClient, exportName: string, seconds: number): Promise<void> {
  let missing: string[] = [];
  for await (const _ of provider.attempts(seconds * 1000)) {
    missing = [
      ...(await uncopied(provider, exportName, 'mutating')),
      ...(await uncopied(provider, exportName, 'validating')),
    ];
    if (missing.length === 0) return;
  }
  throw new SettingsError(
    `After ${seconds} s no gateway relays the webhooks of ${missing.join(' and ')}, so tenants' objects would go unchecked. ` +
      `Nothing is bound. Run the gateway with ${provider.name} in webhookWorkspaces, or ask wildgate doctor.`,
  );
}

/** A tenant's administrator may bind without the right to read these, and then cannot wait for them. */
async function uncopied(provider: BindClient, exportName: string, type: 'mutating' | 'validating'): Promise<string[]> {
  const objects = await provider
    .list<MarkedObject>(markedKinds[type], { labelSelector: `${exportLabel}=${exportName}` })
    .catch((error: unknown) => (hasCode(error, 403) ? undefined : Promise.reject(error)));
  const names = new Set(objects?.map(({ metadata }) => metadata.name));
  return (objects ?? [])
    .filter((object) => !isCopy(object) && !isCarrier(object) && object.webhooks?.some(isRelayOnly))
    .filter(({ metadata }) => !names.has(copyName(provider.workspace.id, metadata.name)))
    .map(({ metadata }) => `${markedKinds[type].kind} ${metadata.name}`);
}
