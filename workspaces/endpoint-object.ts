/** The object from which a client written for kcp reads a virtual workspace's URLs: an export's slice, or a WorkspaceType. */
import { constant, type Live } from '../lib/async/live.ts';
import { endpointSlices, workspaceTypes } from '../lib/kube/kcp.ts';
import type { Kind } from '../lib/kube/kinds.ts';
import type { GroupVersionResource } from '../lib/kube/resource.ts';
import { readVerbs } from './grants/grant.ts';
import type { Lifecycle } from './grants/lifecycle.ts';
import type { Workspace } from './membership.ts';

export interface EndpointObject {
  workspace: Workspace;
  kind: Kind;
  /** Several slices may list the same URLs. */
  names: Live<readonly string[]>;
  /** The fields of `status` that give `url` as the only one. */
  statusWith(url: string): Record<string, unknown>;
  /** What to do about an object of this kind with another name. */
  hint: string;
}

const readOnlyKind = (resource: GroupVersionResource, kind: string): Kind => ({
  ...resource,
  kind,
  singular: kind.toLowerCase(),
  namespaced: false,
  verbs: readVerbs,
  subresources: [],
});

const sliceKind = readOnlyKind(endpointSlices, 'APIExportEndpointSlice');
const typeKind = readOnlyKind(workspaceTypes, 'WorkspaceType');

export const sliceObject = (workspace: Workspace, names: Live<readonly string[]>): EndpointObject => ({
  workspace,
  kind: sliceKind,
  names,
  statusWith: (url) => ({ endpoints: [{ url }] }),
  hint: 'For another slice, use a kubeconfig made with --endpoint-slice',
});

export const typeObject = (workspace: Workspace, name: string, lifecycle: Lifecycle): EndpointObject => ({
  workspace,
  kind: typeKind,
  names: constant([name]),
  statusWith: (url) => ({ virtualWorkspaces: [{ type: lifecycle, url }] }),
  hint: "For another type, use that type's URL",
});
