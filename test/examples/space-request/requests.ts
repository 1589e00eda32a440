import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Test } from 'tap';
import { parse } from 'yaml';
import { Client } from '../../support/client.ts';
import type { Relay } from '../../support/relay.ts';
import { untilObject, type Workspace } from '../../support/workspace.ts';
import type { World } from '../../support/world.ts';
import type { runExample } from '../running.ts';

const apiVersion = 'spaces.wildgate.dev/v1alpha1';
export const SPACES = `/apis/${apiVersion}/spaces`;
export const TIERS = `/apis/${apiVersion}/tiers`;
export const NAMESPACES = '/api/v1/namespaces';

/** Home has the role `central`. Beta has `gpu` and `large`, and the gateway reaches it through the relay. */
export interface Fleet {
  world: World;
  home: Workspace;
  alpha: Workspace;
  beta: Workspace;
  relay: Relay;
  controller: Awaited<ReturnType<typeof runExample>>;
}

export type Request = Awaited<ReturnType<typeof ask>>;

/** Makes a SpaceRequest as a tenant would, in the member itself. */
export async function ask(world: World, member: Workspace, name: string, spec: object = {}, namespace = 'default') {
  const { client } = member;
  const path = `/apis/${apiVersion}/namespaces/${namespace}/spacerequests/${name}`;
  const manifest = { apiVersion, kind: 'SpaceRequest', metadata: { name }, spec: { tierName: 'base', ...spec } };
  const { uid } = (await client.apply(path, manifest)).metadata;
  const secretPath = (secret: string) => `${NAMESPACES}/${namespace}/secrets/${secret}`;

  /** Waits for this reason, given for the spec as it is now, and gives the status. */
  async function until(reason: string) {
    const { status } = await untilObject(client, path, ({ metadata, status }) =>
      status?.conditions?.some((found) => found.reason === reason && found.observedGeneration === metadata.generation),
    );
    return status;
  }

  /** Waits until it is Ready, and gives what the tenant got for one of its namespaces. */
  async function access(t: Test, index = 0) {
    const { name, secretRef } = (await until('Ready')).namespaceAccess[index];
    const secret = await client.get(secretPath(secretRef));
    const text = Buffer.from(secret.data.kubeconfig, 'base64').toString();
    const file = join(world.dir, `${randomUUID()}.kubeconfig`);
    await writeFile(file, text);
    const holder = Client.fromKubeconfig(file);
    t.teardown(() => holder.close());
    return {
      name,
      namespacePath: `${NAMESPACES}/${name}`,
      configMaps: `${NAMESPACES}/${name}/configmaps`,
      secret,
      secretPath: secretPath(secretRef),
      file,
      kubeconfig: parse(text),
      client: holder,
    };
  }

  const spaces = async () => (await world.home.client.get(SPACES)).items.filter(({ spec }) => spec.request.uid === uid);
  return {
    path,
    uid,
    until,
    access,
    spaces,
    spaceName: async () => (await spaces())[0].metadata.name,
    change: (spec: object) => client.patch(path, { spec }),
    delete: () => client.delete(path),
  };
}

/** By default its account may only list ConfigMaps. */
export function applyTier({ client }: Workspace, name: string, spec: object = {}) {
  const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list'] }];
  return client.apply(`${TIERS}/${name}`, {
    apiVersion,
    kind: 'Tier',
    metadata: { name },
    spec: { namespaces: ['dev'], serviceAccount: 'reader', rules, ...spec },
  });
}

export const createNamespace = ({ client }: Workspace, name: string, labels?: object) =>
  client.create(NAMESPACES, { metadata: { name, labels } });

export const isTerminating = async ({ client }: Workspace, path: string): Promise<boolean> =>
  (await client.get(path)).metadata.deletionTimestamp !== undefined;
