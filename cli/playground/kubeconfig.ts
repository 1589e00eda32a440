/** Writes kubeconfigs for the playground's servers. */
import { randomUUID } from 'node:crypto';
import { mkdir, rename, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { stringify } from 'yaml';
import { clusterEntry } from '../../server/cluster-entry.ts';

/** An API server's URL, with the CA and the token that a client needs. */
export interface ServerAccess {
  url: string;
  /** PEM of the authority that signed the server's certificate. */
  ca: string;
  token: string;
}

export interface NamedServerAccess extends ServerAccess {
  name: string;
}

/**
 * Writes a kubeconfig that only its owner can read, with one context for each cluster; the first is current.
 * An existing file is replaced in one step, so a gateway that follows it never reads half of one.
 */
export async function writeKubeconfig(file: string, clusters: readonly NamedServerAccess[]): Promise<void> {
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': clusters[0]?.name,
    clusters: clusters.map(({ name, url, ca }) => ({ name, cluster: clusterEntry(url, ca) })),
    users: clusters.map(({ name, token }) => ({ name, user: { token } })),
    contexts: clusters.map(({ name }) => ({ name, context: { cluster: name, user: name } })),
  };
  const temporary = `${file}.${randomUUID()}`;
  await mkdir(dirname(file), { recursive: true });
  // Kubernetes reads YAML 1.1, where a cluster named `no` needs quotes.
  await writeFile(temporary, stringify(kubeconfig, { version: '1.1', lineWidth: 0 }), { mode: 0o600 });
  await rename(temporary, file);
}
