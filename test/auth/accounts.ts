import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseAllDocuments, stringify } from 'yaml';
import type { Target } from '../support/client.ts';
import type { KubeObject } from '../support/objects.ts';
import { allow, type Rule, type Subject } from '../support/rbac.ts';
import type { Workspace } from '../support/workspace.ts';
import type { World } from '../support/world.ts';

export const GATEWAY_ACCOUNT: Subject = { kind: 'ServiceAccount', namespace: 'wildgate', name: 'wildgate' };

export const rule = (group: string, resources: string, verbs = '*'): Rule => ({
  apiGroups: [group],
  resources: resources.split(' '),
  verbs: verbs.split(' '),
});

/** On kcp, what lets an outsider enter a workspace at all. */
export const workspaceAccess = { apiGroups: [], resources: [], nonResourceURLs: ['/'], verbs: ['access'] };

/** Makes a service account if it is missing, and gives a token of it. */
export async function accountToken({ client }: Workspace, name: string, namespace = 'default'): Promise<string> {
  const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${name}`;
  await client.apply(path, { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name } });
  const request = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec: {} };
  return String((await client.create(`${path}/token`, request)).status?.token);
}

async function applyManifest({ client }: Workspace, name: string): Promise<void> {
  const text = await readFile(fileURLToPath(import.meta.resolve(`#package/deploy/rbac/${name}.yaml`)), 'utf8');
  for (const document of parseAllDocuments(text)) {
    const object: KubeObject = document.toJS();
    const { apiVersion, kind, metadata } = object;
    const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
    const within = metadata.namespace ? `/namespaces/${metadata.namespace}` : '';
    await client.apply(`${root}${within}/${kind.toLowerCase()}s/${metadata.name}`, object);
  }
}

/** Writes a kubeconfig with a context for each target. The first is the current one. */
export async function writeContexts(file: string, targets: Record<string, Target>): Promise<string> {
  const entries = Object.entries(targets);
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': entries[0]?.[0],
    clusters: entries.map(([name, { url, ca }]) => ({
      name,
      cluster: { server: url, 'certificate-authority-data': ca && btoa(ca) },
    })),
    users: entries.map(([name, { token }]) => ({ name, user: { token } })),
    contexts: entries.map(([name]) => ({ name, context: { cluster: name, user: name } })),
  };
  await writeFile(file, stringify(kubeconfig, { lineWidth: 0 }), { mode: 0o600 });
  return file;
}

export interface Features {
  /** Files of the backend's own folder in deploy/rbac. */
  serves?: ('exports' | 'lifecycles')[];
  /** Files that both backends share. */
  shared?: ('controllers' | 'upstream-tokens' | 'impersonation' | 'content')[];
  /** On a fleet, what an operator would add to content.yaml. */
  content?: Rule[];
}

/** The same world, with a kubeconfig that gives the gateway no more than these files of deploy/rbac. */
export async function underRbac(world: World, { serves = [], shared = [], content = [] }: Features): Promise<World> {
  const { backend, home, tenants, dir } = world;
  const own = [backend === 'fleet' ? 'binder' : 'workspace', ...serves].map((name) => `${backend}/${name}`);
  const enrol = async (workspace: Workspace) => {
    const wanted = shared.filter((name) => workspace === home || name === 'impersonation' || name === 'content');
    for (const name of ['account', ...own, ...wanted]) await applyManifest(workspace, name);
    if (backend === 'fleet') await allow(workspace, 'more-content', GATEWAY_ACCOUNT, content);
    const { url, ca } = workspace.client.target;
    const token = await accountToken(workspace, 'wildgate', 'wildgate');
    return [workspace.id, { url, ca, token }] as const;
  };
  const contexts = await Promise.all((backend === 'fleet' ? [home, ...tenants] : [home]).map(enrol));
  return { ...world, kubeconfig: await writeContexts(join(dir, 'narrow.kubeconfig'), Object.fromEntries(contexts)) };
}
