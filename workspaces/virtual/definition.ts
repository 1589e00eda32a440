/** What defines a kind of virtual workspace. Each kind has a file beside this one, and `definitions.ts` lists them. */
import type { Right } from '../../upstream/calls.ts';
import type { NamedObject } from '../endpoint-slices.ts';
import type { FleetBackend } from '../fleet/backend.ts';
import type { KcpBackend } from '../kcp/backend.ts';
import type { VirtualWorkspace, Workspace } from '../membership.ts';

/** All that discovery, the views and the console know about a kind of virtual workspace. They never branch on its type. */
export interface Traits {
  /** Members are whole clusters that only the caller's own RBAC limits, so there is no baseline. */
  wholeClusters: boolean;
  /** Home defines the kinds that members serve, and lists the resources that they may grant. */
  exportsKinds: boolean;
  /** A workspace is a member only until the controller has finished with it. */
  isLifecycle: boolean;
  /** Home only decides who may enter. Nothing of it is served, and so there is no flat view. */
  withoutHome?: true;
}

/** The object in home that defines one virtual workspace, such as an APIExport. */
export interface ServiceTarget {
  /** Home, by id or by path. */
  workspace: string;
  /** Empty if home alone defines it, as for a subtree. */
  name: string;
}

/** The URL `/services/<service>/<target>`. */
export interface ServiceUrl {
  service: string;
  /** The form of the target, for error messages. */
  shape: string;
  /** Reads the target. `next` gives the path's next segment, or an empty string at its end. */
  parse(next: () => string): { workspace: string; name?: string };
  format(target: ServiceTarget): string;
}

/** A kind of virtual workspace under `/services/`. */
export interface ServiceDefinition {
  url: ServiceUrl;
  traits: Traits;
  /** What a caller must be allowed in home to make a request with this verb. */
  requiredRight(this: void, name: string, verb: string): Right;
  /**
   * Where the object in home only refers to the one that `requiredRight` is about: finds that, or throws 404. The right
   * is then needed in its workspace, and `openOnKcp` gets it in place of a slice.
   */
  findReferenced?(kcp: KcpBackend, home: Workspace, name: string, signal: AbortSignal): Promise<NamedObject>;
  /** Follows the members and their grants on a fleet, until `signal` aborts. `slice` is a token's endpoint slice. */
  openOnFleet?(
    this: void,
    fleet: FleetBackend,
    home: Workspace,
    name: string,
    signal: AbortSignal,
    slice?: NamedObject,
  ): VirtualWorkspace;
  /** Where there is no `openOnFleet`: a sentence that tells a fleet's user what to do, without its full stop. */
  insteadOnFleet?: string;
  /** Follows the members and their grants on kcp, until `signal` aborts. */
  openOnKcp(
    this: void,
    kcp: KcpBackend,
    home: Workspace,
    name: string,
    signal: AbortSignal,
    slice?: NamedObject,
  ): VirtualWorkspace;
}

export const servicePath = (url: ServiceUrl, target: ServiceTarget): string =>
  ['/services', url.service, url.format(target)].filter(Boolean).join('/');
