import type { Cluster } from '../../cli/playground/cluster.ts';
import { type Client, Refusal } from './client.ts';
import { eventually } from './eventually.ts';
import type { KubeObject } from './objects.ts';

/** A workspace as its administrator sees it, without the gateway. */
export interface Workspace {
  id: string;
  path: string;
  client: Client;
  /** On kcp: the name of its shard. */
  shard?: string;
  /** On a fleet: its servers, for faults and for issuing users. */
  cluster?: Cluster;
}

/** A workspace that was made from a WorkspaceType. */
export interface TypedWorkspace extends Workspace {
  /** `Initializing`, `Ready`, `Terminating` and so on; `Gone` once its deletion is complete. */
  phase(): Promise<string | undefined>;
  /** Asks for its deletion, and does not wait for it. */
  beginDeleting(): Promise<void>;
}

export interface WorkspaceType {
  name: string;
  /** `<home id>:<name>`: what its initializer and its terminator are called. */
  id: string;
  initializer: boolean;
  terminator: boolean;
}

/** What each backend contributes to a world. */
export interface Workspaces {
  home: Workspace;
  tenants: Workspace[];
  /** Asks for a workspace of this type, and returns once it has an id. */
  createTyped(type: WorkspaceType): Promise<TypedWorkspace>;
}

/** The lifecycle of a workspace, read from and ended through the object at `path` that stands for it. */
export function lifecycleAt(client: Client, path: string): Pick<TypedWorkspace, 'phase' | 'beginDeleting'> {
  return {
    async phase() {
      const answer = await client.request('GET', path);
      if (answer.status === 404) return 'Gone';
      if (answer.status !== 200) throw new Refusal(`GET ${path}`, answer);
      return answer.body.status?.phase;
    },
    async beginDeleting() {
      await client.delete(path);
    },
  };
}

/**
 * Creates an object once its kind is in discovery. An API server takes requests for a new CRD a moment sooner, but may
 * then still replace the kind's storage, and answers the creates that it was holding with 503.
 * It also waits out the 403 or 404 that kcp gives until it has copied what the object refers to between shards.
 */
export async function createWhenServed(client: Client, path: string, body: object): Promise<KubeObject> {
  const [, groupVersion, resource] = /^(.*\/(?:api|apis\/[^/]+)\/v[^/]+)\/(?:.*\/)?([^/]+)$/.exec(path)!;
  await eventually(async () => {
    const resources = (await client.get(groupVersion!)).resources as { name: string }[];
    return resources.some(({ name }) => name === resource);
  });
  const answer = await eventually(async () => {
    const answer = await client.request('POST', path, { body });
    if (answer.status === 403 || answer.status === 404) throw new Refusal(`POST ${path}`, answer);
    return answer;
  });
  if (answer.status !== 201) throw new Refusal(`POST ${path}`, answer);
  return answer.body;
}

/** Reads an object until it satisfies `holds`. A failure quotes the status that it had last. */
export function untilObject(client: Client, path: string, holds: (object: KubeObject) => unknown): Promise<KubeObject> {
  return eventually(async () => {
    const object = await client.get(path);
    if (!holds(object)) throw new Error(`${path} has status ${JSON.stringify(object.status)}`);
    return object;
  });
}
