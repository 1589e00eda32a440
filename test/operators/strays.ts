/** Looks through all that the workspaces store for what has landed in the wrong one. */
import { gunzipSync } from 'node:zlib';
import type { KubeObject } from '../support/objects.ts';
import type { Workspace } from '../support/workspace.ts';
import type { World } from '../support/world.ts';
import { STAND_IN } from './kubelet.ts';

type Contents = Map<string, string>;

/** Tests put this into each workspace's data, so that a copy of it is found anywhere else. */
export const markOf = ({ id }: Workspace): string => `mark-of-${id}`;

/** These change by themselves, are the gateway's own, or stand in for what a cluster would make. */
const BACKGROUND = new RegExp(
  `^(leases kube-system/|\\w+webhookconfigurations /wildgate\\.|apiexportendpointslices |\\S+ \\S*/${STAND_IN})`,
);

/** Each copy's leader election is kept in home by design. */
const ELECTION_OF_COPY = /^(leases \S+\.copy\.\w+|events \S+\.copy\.LeaderElection)$/;

const isExpectedInHome = (key: string): boolean => BACKGROUND.test(key) || ELECTION_OF_COPY.test(key);

/**
 * Remembers what home holds. The result lists, as `<workspace>: <resource> <namespace>/<name> <fault>`, each object
 * that has another workspace's mark, a flat name or, in home, has appeared since.
 */
export async function watchForStrays({ home, tenants }: World): Promise<() => Promise<string[]>> {
  const before = await contentsOf(home);
  return async () => {
    const strays: string[] = [];
    for (const workspace of [home, ...tenants]) {
      const others = [home, ...tenants].filter((other) => other !== workspace);
      for (const [key, text] of await contentsOf(workspace)) {
        // An Event's message is free text, in which an operator on the flat view uses the tenant's own flat names.
        const prefixes = tenants.filter((tenant) => tenant !== workspace || !key.startsWith('events '));
        const foreign = [...others.map(markOf), ...prefixes.map(({ id }) => `${id}--`)];
        const found = foreign.filter((sign) => text.includes(sign));
        if (found.length > 0) strays.push(`${workspace.id}: ${key} has ${found.join(' ')}`);
        else if (workspace === home && !before.has(key) && !isExpectedInHome(key)) strays.push(`home: ${key} is new`);
      }
    }
    return strays.sort();
  };
}

async function contentsOf({ client }: Workspace): Promise<Contents> {
  const groups = (await client.get('/apis')).groups as { name: string; preferredVersion: { groupVersion: string } }[];
  const versions = groups.filter(({ name }) => name !== 'events.k8s.io').map((group) => group.preferredVersion);
  const contents: Contents = new Map();
  for (const root of ['/api/v1', ...versions.map(({ groupVersion }) => `/apis/${groupVersion}`)]) {
    const resources = (await client.get(root)).resources as { name: string; verbs: string[] }[];
    // Listing component statuses makes the API server dial other programs.
    for (const { name } of resources.filter(
      ({ name, verbs }) => verbs.includes('list') && name !== 'componentstatuses',
    ))
      for (const object of (await client.get(`${root}/${name}`)).items)
        contents.set(keyOf(name, object), textOf(name, object));
  }
  return contents;
}

/** An Event's name ends in its time. */
const keyOf = (resource: string, { metadata: { namespace = '', name }, reason }: KubeObject): string =>
  `${resource} ${namespace}/${resource === 'events' ? name.replace(/[^.]*$/, String(reason)) : name}`;

function textOf(resource: string, object: KubeObject): string {
  const encoded = resource === 'secrets' ? Object.values<string>((object.data ?? {}) as Record<string, string>) : [];
  return [JSON.stringify(object), ...encoded.map(decoded)].join('\n');
}

function decoded(base64: string): string {
  const bytes = Buffer.from(base64, 'base64');
  return (bytes[0] === 0x1f && bytes[1] === 0x8b ? gunzipSync(bytes) : bytes).toString();
}
