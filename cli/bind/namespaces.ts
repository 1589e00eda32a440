/** The namespaces in which an operator's copy keeps its own objects, in each tenant. */
import { SettingsError } from '../../config/settings-error.ts';
import { tenantNamespacesAnnotation } from '../../lib/kube/claim-limits.ts';
import type { APIExport, KubeObject } from '../../lib/kube/kcp-shapes.ts';
import type { BindClient } from './client.ts';

const namespaces = { group: '', version: 'v1', resource: 'namespaces' };
const maxNamespaces = 16;

export function tenantNamespacesOf({ metadata }: APIExport): string[] {
  const names = metadata.annotations?.[tenantNamespacesAnnotation]?.split(',') ?? [];
  if (names.length <= maxNamespaces && names.every((name) => /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(name)))
    return names;
  throw new SettingsError(
    `The annotation ${tenantNamespacesAnnotation} of APIExport ${metadata.name} must have up to ${maxNamespaces} names of namespaces, with commas between them. Publish the export again.`,
  );
}

/** Creates those that are missing, and returns their names. */
export async function ensureNamespaces(tenant: BindClient, names: readonly string[]): Promise<string[]> {
  const created: string[] = [];
  for (const name of names) {
    const current = await tenant.find<KubeObject>({ ...namespaces, name });
    if (current?.metadata.deletionTimestamp)
      throw new Error(`Its namespace ${name}, which the operator needs, is being deleted. Bind again when it is gone.`);
    if (current) continue;
    await tenant.write('POST', namespaces, { apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
    created.push(name);
  }
  return created;
}
