import type { Test } from 'tap';
import type { Answer, Client } from '../support/client.ts';
import type { TestGateway } from '../support/gateway.ts';
import type { Expected } from '../support/messages.ts';
import type { KubeObject } from '../support/objects.ts';
import type { Workspace } from '../support/workspace.ts';
import type { World } from '../support/world.ts';

/** A virtual workspace with two members, which the scenarios of one file share. */
export interface Stage {
  world: World;
  gateway: TestGateway;
  /** Its path on the gateway, without a view. */
  endpoint: string;
  wildcard: Client;
  alpha: Workspace;
  beta: Workspace;
}

export async function stageOf(world: World, gateway: TestGateway, endpoint: string): Promise<Stage> {
  const [alpha, beta] = world.tenants as [Workspace, Workspace];
  return { world, gateway, endpoint, wildcard: await gateway.client(`${endpoint}/clusters/*`), alpha, beta };
}

export const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';
export const CLUSTER = 'kcp.io/cluster';
export const CLUSTER_HEADER = 'x-kubernetes-cluster';

export const within = ({ id }: Pick<Workspace, 'id'>) => ({ headers: { [CLUSTER_HEADER]: id } });

export const configMap = (name: string, metadata: object = {}, data: object = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, ...metadata },
  data,
});

export const referenceTo = ({ apiVersion, kind, metadata: { name, uid } }: KubeObject) => ({
  apiVersion,
  kind,
  name,
  uid,
});

export const warningsOf = ({ headers }: Answer<unknown>): string => [headers.warning ?? []].flat().join('\n');

export const holds = async ({ client }: Workspace, path: string): Promise<boolean> =>
  (await client.request('GET', path)).status === 200;

/** Asserts that the answer is a Status with this code, both in HTTP and in its body. */
export function refused(t: Test, { status, body }: Answer<unknown>, code: number, message: Expected, title?: string) {
  const expected = { status: code, body: { kind: 'Status', status: 'Failure', code, message } };
  if (typeof message === 'string') t.hasStrict({ status, body }, expected, title);
  else t.match({ status, body }, expected, title);
}
