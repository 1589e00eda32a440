// All that this controller knows of the flat view, and the names that it makes up.
import { createHash } from 'node:crypto';
import type { RequestKey, Resource, Space, SpaceRequest } from './api.ts';

/** Leaves room in a namespace's 63 characters for a Tier's suffix of 15, and a counter. */
const maxSpaceName = 42;

/** The gateway sets this annotation, over whatever a tenant stored. */
export function workspaceOf({ metadata }: Resource): string {
  const workspace = metadata.annotations?.['kcp.io/cluster'];
  if (!workspace) throw new Error(`${metadata.name} names no workspace. Use a kubeconfig for the gateway's /flat.`);
  return workspace;
}

/** What the flat view calls a member's namespace. Home's has no prefix unless it needs one, and Spaces are in home. */
export const flatName = (space: Space, member: string, name: string): string =>
  member === workspaceOf(space) && !name.includes('--') ? name : `${member}--${name}`;

/** The gateway translates references, but not free text: a kubeconfig or a message needs the real name. */
export const realName = (flat: string): string => flat.replace(/^.*?--/, '');

export function requestOf(space: Space): RequestKey {
  const { workspace, namespace, name } = space.spec.request;
  return { namespace: flatName(space, workspace, namespace), name };
}

/** A hash that fits in a label's value, which a flat name may not. */
export const digest = (...parts: unknown[]): string =>
  createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 32);

export const requestDigest = ({ namespace, name }: RequestKey): string => digest(namespace, name);

/** The name for a request's Space, and one for when that is taken: UIDs need not differ between clusters. */
export function spaceNames({ metadata }: SpaceRequest, parent = metadata.name): [string, string] {
  const part = metadata.uid.slice(0, 8);
  return [withSuffix(parent, part), withSuffix(parent, `${part}-${requestDigest(metadata).slice(0, 8)}`)];
}

/** A DNS label without `--`, which the flat view would take for the end of a member's id. */
const withSuffix = (stem: string, suffix: string): string =>
  `${stem.slice(0, maxSpaceName - suffix.length - 1)}-${suffix}`.replace(/[^a-z0-9]+/g, '-');
