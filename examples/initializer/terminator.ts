// Deletes what the initializer created. On a fleet nothing else would: the cluster outlives its LogicalCluster.
import * as k8s from '@kubernetes/client-node';
import { config, ignoreNotFound } from '../control-loop.ts';
import { serveWorkspaces } from './lifecycle.ts';
import { apiBinding, rbac } from './seed.ts';

const objects = k8s.KubernetesObjectApi.makeApiClient(config);

serveWorkspaces('terminators', async (workspace, settings) => {
  const binding = apiBinding(workspace, settings);
  for (const manifest of [...rbac(workspace), binding]) await objects.delete(manifest).catch(ignoreNotFound);
  // The binding stays until its Widgets are gone.
  return (await objects.read(binding).catch(ignoreNotFound)) === undefined;
});
