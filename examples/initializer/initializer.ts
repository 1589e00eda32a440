// Binds the export and seeds RBAC in each new workspace, which becomes Ready once the binding works.
import * as k8s from '@kubernetes/client-node';
import { config } from '../control-loop.ts';
import { serveWorkspaces } from './lifecycle.ts';
import { apiBinding, defaultNamespace, type Manifest, rbac } from './seed.ts';

const objects = k8s.KubernetesObjectApi.makeApiClient(config);

const apply = (manifest: Manifest): Promise<Manifest & { status?: { phase?: string } }> =>
  objects.patch(manifest, undefined, undefined, 'initializer', true, k8s.PatchStrategy.ServerSideApply);

serveWorkspaces('initializers', async (workspace, settings) => {
  for (const manifest of [defaultNamespace(workspace), ...rbac(workspace)]) await apply(manifest);
  const { status } = await apply(apiBinding(workspace, settings));
  return status?.phase === 'Bound';
});
