/** What the subtree's scenarios do to a kcp. `real-kcp.ts` and `scripted-kcp.ts` both provide it. */
import type { Kind } from '../../../support/kinds.ts';

export interface Place {
  id: string;
  path: string;
}

export type Labels = Record<string, string>;

export interface Organizations {
  backend: 'kcp';
  dir: string;
  /** Its current context is an administrator in `org`. Its context `shards`, if there is one, may read the wildcards. */
  kubeconfig: string;
  hasShardContext: boolean;
  org: Place;
  sibling: Place;
  /** Resolves once it is ready. `shard` is 0 or 1. */
  add(parent: Place, name: string, shard: number, labels?: Labels): Promise<Place>;
  /** Resolves once it is gone. */
  remove(workspace: Place): Promise<void>;
  /** Resolves once the other shard serves it. */
  move(workspace: Place, shard: number): Promise<void>;
  /** Adds to the labels of its Workspace. */
  label(workspace: Place, labels: Labels): Promise<void>;
  /** Writes its LogicalCluster's metadata, as its own administrator can. */
  claim(workspace: Place, metadata: { labels?: Labels; annotations?: Labels }): Promise<void>;
  /** Makes an object with the label `test` in the namespace `default`: a ConfigMap, unless a kind is given. */
  create(workspace: Place, name: string, kind?: Kind): Promise<void>;
  /** Serves Widgets there: from an export in `org`, or from a CRD of its own. */
  serveWidgets(workspace: Place, from: 'export' | 'crd'): Promise<void>;
  /** Lets the user enter and read just these resources, or with none given, shuts it out. Resolves once that holds. */
  allow(workspace: Place, user: string, resources?: string[]): Promise<void>;
}
