/** The list of all kinds of virtual workspace. */
import type { Caller } from '../../auth/caller.ts';
import type { NamedObject } from '../endpoint-slices.ts';
import type { FleetBackend } from '../fleet/backend.ts';
import type { KcpBackend } from '../kcp/backend.ts';
import type { VirtualWorkspace, Workspace } from '../membership.ts';
import { apiExport } from './apiexport.ts';
import type { ServiceDefinition, ServiceTarget, Traits } from './definition.ts';
import { initializing, terminating } from './lifecycles.ts';
import { root } from './root.ts';

/** The kinds under `/services/`. A key is also the value of the metrics' `endpoint` label. */
export const serviceDefinitions = { apiexport: apiExport, initializing, terminating } satisfies Record<
  string,
  ServiceDefinition
>;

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

/** Follows the virtual workspace until `signal` aborts. */
export function openService(
  backend: AnyBackend,
  { type, name }: ServiceEndpoint,
  home: Workspace,
  signal: AbortSignal,
  slice?: NamedObject,
): VirtualWorkspace {
  return backend.type === 'kcp'
    ? serviceDefinitions[type].openOnKcp(backend, home, name, signal, slice)
    : serviceDefinitions[type].openOnFleet(backend, home, name, signal, slice);
}
