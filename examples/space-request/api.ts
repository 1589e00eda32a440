// The kinds of crds.yaml, and the gateway's Member.
import type * as k8s from '@kubernetes/client-node';

export const group = 'spaces.wildgate.dev';
const version = 'v1alpha1';
export const apiVersion = `${group}/${version}`;

export const requestType = { group, version, plural: 'spacerequests' };
export const spaceType = { group, version, plural: 'spaces' };
export const tierType = { group, version, plural: 'tiers' };
export const memberType = { group: 'wildgate.dev', version: 'v1alpha1', plural: 'members' };
export type Type = typeof requestType;

export const finalizer = `${group}/cleanup`;
export const fieldManager = 'space-controller';

export const labels = {
  /** On Spaces and Secrets: a digest of their request's workspace, namespace and name. */
  request: `${group}/request`,
  /** On namespaces: the Space that made them. */
  space: `${group}/space`,
  spaceUid: `${group}/space-uid`,
};

export interface Resource {
  metadata: k8s.V1ObjectMeta & { name: string; uid: string };
  status?: { conditions?: Condition[] };
}

/** Why an object is or is not ready. It is ready when the reason is `Ready`. */
export interface Readiness {
  reason: string;
  message: string;
}

export interface Condition extends Readiness {
  type: string;
  status: string;
  observedGeneration?: number;
  lastTransitionTime?: string;
}

export interface RequestKey {
  namespace: string;
  name: string;
}

/** A tenant can write every part of this, so only its spec is read, and that is treated as untrusted input. */
export interface SpaceRequest extends Resource {
  metadata: Resource['metadata'] & RequestKey;
  spec?: { tierName?: string; targetClusterRoles?: string[] };
  status?: Resource['status'] & {
    targetClusterURL?: string;
    namespaceAccess?: { name: string; secretRef: string }[];
  };
}

/** Cluster-scoped, so the flat view serves it from home alone. It is the only record of who owns what. */
export interface Space extends Resource {
  spec: {
    /** With the namespace's real name. */
    request: RequestKey & { workspace: string; uid: string };
    parent?: string;
    tierName: string;
    targetClusterRoles: string[];
  };
  status?: Resource['status'] & {
    placement?: Placement;
    namespaces?: SpaceNamespace[];
    /** No longer wanted, and not yet deleted. */
    retired?: SpaceNamespace[];
    tokenLifetimeSeconds?: number;
  };
}

export interface Placement {
  member: string;
  /** What was asked for when the member was chosen. */
  roles: string[];
}

export interface SpaceNamespace {
  member: string;
  /** Its real name. */
  name: string;
  /** What the Tier calls it. */
  suffix: string;
  /** Missing until it is provisioned. */
  serviceAccount?: { name: string; uid?: string };
}

export interface Tier extends Resource {
  spec: { namespaces: string[]; serviceAccount: string; rules: k8s.V1PolicyRule[]; tokenLifetimeSeconds: number };
}

export interface Member extends Resource {
  spec: { id: string; server: { url: string; caData?: string } };
}
