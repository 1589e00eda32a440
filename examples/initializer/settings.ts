// The controllers' own ConfigMap. Its namespace has no prefix, so it is home's, and no tenant can write it.
import * as k8s from '@kubernetes/client-node';
import { config } from '../control-loop.ts';

export interface Settings {
  /** The id of the workspace that holds the type and the export. */
  home: string;
  /** `<home>:<type>`: what the initializer and the terminator are called. */
  id: string;
  exportName: string;
}

const core = config.makeApiClient(k8s.CoreV1Api);

export async function readSettings(): Promise<Settings> {
  const { metadata, data } = await core.readNamespacedConfigMap({ namespace: 'initializer', name: 'settings' });
  const home = metadata?.annotations?.['kcp.io/cluster'];
  if (!home) throw new Error("The settings name no workspace. Use a kubeconfig for the gateway's flat view.");
  if (!data?.type || !data.export) throw new Error('The ConfigMap initializer/settings needs "type" and "export".');
  return { home, id: `${home}:${data.type}`, exportName: data.export };
}
