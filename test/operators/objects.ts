/** The plain objects that several operators' tests need. */
import { eventually } from '../support/eventually.ts';
import type { KubeObject } from '../support/objects.ts';
import type { Workspace } from '../support/workspace.ts';

export const core = (resource: string, namespace = 'default'): string => `/api/v1/namespaces/${namespace}/${resource}`;

export const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';

/** The selector and Pod template of a workload. */
export const podsOf = (app: string, container: object = {}) => ({
  selector: { matchLabels: { app } },
  template: { metadata: { labels: { app } }, spec: { containers: [{ name: 'main', image: 'web', ...container }] } },
});

/** Waits for the kind to be served, and for its webhook to answer. */
export const createSoon = ({ client }: Workspace, path: string, body: object): Promise<KubeObject> =>
  eventually(() => client.create(path, body));

export const addNamespace = ({ client }: Workspace, name: string, labels?: object): Promise<KubeObject> =>
  client.apply(`/api/v1/namespaces/${name}`, { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });

/** Waits for a Secret, and gives its data as text. */
export async function secretIn(
  { client }: Workspace,
  name: string,
  namespace?: string,
): Promise<Record<string, string>> {
  const { data } = await eventually(() => client.get(`${core('secrets', namespace)}/${name}`));
  return Object.fromEntries(Object.entries(data as Record<string, string>).map(([key, value]) => [key, atob(value)]));
}
