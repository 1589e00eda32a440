/** The list of all kinds of virtual workspace. */
import type { Caller } from '../../auth/caller.ts';
import { badPath } from '../../lib/kube/errors.ts';
import type { StatusError } from '../../lib/kube/status.ts';
import type { NamedObject } from '../endpoint-slices.ts';
import type { FleetBackend } from '../fleet/backend.ts';
import type { KcpBackend } from '../kcp/backend.ts';
import type { VirtualWorkspace, Workspace } from '../membership.ts';
import { apiExport } from './apiexport.ts';
import { apiResourceSchema } from './apiresourceschema.ts';
import { type ServiceDefinition, servicePath, type ServiceTarget, type Traits } from './definition.ts';
import { initializing, terminating } from './lifecycles.ts';
import { migrating } from './migrating.ts';
import { replication } from './replication.ts';
import { root } from './root.ts';
import { subtree } from './subtree.ts';

/** The kinds under `/services/`. A key is also the value of the metrics' `endpoint` label. */
export const serviceDefinitions = {
  apiexport: apiExport,
  initializing,
  terminating,
  subtree,
  apiresourceschema: apiResourceSchema,
  replication,
  migrating,
} satisfies Record<string, ServiceDefinition>;

export type ServiceType = keyof typeof serviceDefinitions;

export interface ServiceEndpoint extends ServiceTarget {
  type: ServiceType;
  /** The endpoint slice that the caller's token has chosen: its name, after `<id>:` unless it is in home. No URL has it. */
  slice?: string;
}

/** Names one virtual workspace. */
export type Endpoint = { type: 'root' } | ServiceEndpoint;

export type AnyBackend = FleetBackend | KcpBackend;

export const traitsOf = ({ type }: Endpoint): Traits => (type === 'root' ? root : serviceDefinitions[type]).traits;

/** Without a caller, the root is as the gateway's own credentials see it. */
export async function openRoot(backend: AnyBackend, signal: AbortSignal, caller?: Caller): Promise<VirtualWorkspace> {
  return backend.type === 'kcp' ? root.openOnKcp(backend, caller, signal) : root.openOnFleet(backend);
}

/** The answer on a fleet for a kind that has no `openOnFleet`. It is no 404, since kubectl would not show the message. */
export function onlyOnKcp(endpoint: ServiceEndpoint): StatusError {
  const { url, insteadOnFleet } = serviceDefinitions[endpoint.type];
  const why = ['it is served only on kcp, and this gateway serves a fleet', insteadOnFleet];
  return badPath(servicePath(url, endpoint), why.filter(Boolean).join('. '));
}

/** Follows the virtual workspace until `signal` aborts. */
export function openService(
  backend: AnyBackend,
  endpoint: ServiceEndpoint,
  home: Workspace,
  signal: AbortSignal,
  slice?: NamedObject,
): VirtualWorkspace {
  const { openOnKcp, openOnFleet } = serviceDefinitions[endpoint.type];
  if (backend.type === 'kcp') return openOnKcp(backend, home, endpoint.name, signal, slice);
  if (!openOnFleet) throw onlyOnKcp(endpoint);
  return openOnFleet(backend, home, endpoint.name, signal, slice);
}
