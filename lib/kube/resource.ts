/** Resources, requests for them, and their paths. */
import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';

export type WorkspaceId = string;

export interface GroupVersion {
  /** Empty for the core group. */
  group: string;
  version: string;
}

export interface GroupResource {
  group: string;
  resource: string;
}

export interface GroupVersionResource extends GroupVersion, GroupResource {}

export type Verb = 'get' | 'list' | 'watch' | 'create' | 'update' | 'patch' | 'delete' | 'deletecollection';

/** Where a collection, an object or a subresource is. */
export interface Location extends GroupVersionResource {
  /** Never set for a Namespace itself, which has a `name`. */
  namespace?: string;
  name?: string;
  subresource?: string;
  /** What follows the subresource, still encoded and with its leading slash. */
  rest?: string;
}

/** A request for a resource, free of its virtual workspace, view and credentials. */
export interface ApiRequest extends Location {
  method: string;
  verb: Verb;
  query: URLSearchParams;
  /** Lower-case names; only those that may travel upstream. */
  headers: Readonly<Record<string, string>>;
  /** A stream only on the `proxy` subresource. YAML has already become JSON. */
  body?: Buffer | Readable;
  upgrade?: Upgrade;
}

/** A client's connection that asks to switch protocols. */
export interface Upgrade {
  protocol: string;
  request: IncomingMessage;
  socket: Socket;
  /** What the client sent past its headers. */
  head: Buffer;
}

export const apiVersionOf = ({ group, version }: GroupVersion): string => (group ? `${group}/${version}` : version);

export function parseApiVersion(apiVersion: string): GroupVersion {
  const slash = apiVersion.indexOf('/');
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1) };
}

/** `configmaps`, `deployments.apps`: a resource's name as kubectl writes it. */
export const resourceName = ({ group, resource }: GroupResource): string => (group ? `${resource}.${group}` : resource);

export const sameResource = (a: GroupResource, b: GroupResource): boolean =>
  a.resource === b.resource && a.group === b.group;

export const isAmong = (resources: readonly GroupResource[], resource: GroupResource): boolean =>
  resources.some((each) => sameResource(each, resource));

/** Whether this is a server's own resource version, which fits 128 bits. Every cursor is longer. */
export const isObjectVersion = (text: string): boolean => /^\d{1,39}$/.test(text);

/** Whether this has the shape of the version of a merged list or bookmark. */
export const isCursor = (text: string): boolean => /^\d{40,}$/.test(text);

/** Colons are legal in a path, and RBAC names are full of them. */
const encode = (segment: string): string =>
  /^[\w.:-]*$/.test(segment) ? segment : encodeURIComponent(segment).replaceAll('%3A', ':');

export const groupVersionPath = ({ group, version }: GroupVersion): string =>
  group ? `/apis/${encode(group)}/${encode(version)}` : `/api/${encode(version)}`;

export function pathOf(location: Location, query?: URLSearchParams): string {
  const { namespace, resource, name, subresource, rest = '' } = location;
  let path = groupVersionPath(location);
  if (namespace !== undefined) path += `/namespaces/${encode(namespace)}`;
  path += `/${encode(resource)}`;
  if (name !== undefined) path += `/${encode(name)}`;
  if (subresource !== undefined) path += `/${encode(subresource)}${rest}`;
  return query?.size ? `${path}?${query.toString()}` : path;
}

/**
 * A request without headers or body. Every field is set, because V8 copies an object quickly only if the copy gains
 * none.
 */
export function requestFor(location: Location, method: string, verb: Verb, query = new URLSearchParams()): ApiRequest {
  const { group, version, resource, namespace, name, subresource, rest } = location;
  const [headers, body, upgrade] = [{}, undefined, undefined];
  return { group, version, resource, namespace, name, subresource, rest, method, verb, query, headers, body, upgrade };
}

/** A plain JSON read of one object. */
export function getRequest({ group, version, resource, namespace, name }: Location): ApiRequest {
  const request = requestFor({ group, version, resource, namespace, name }, 'GET', 'get');
  return { ...request, headers: { accept: 'application/json' } };
}

const connections = new Set(['exec', 'attach', 'portforward', 'proxy']);

/** Whether the request opens a channel into a workload, whatever its method. */
export const isConnect = ({ subresource }: Pick<Location, 'subresource'>): boolean =>
  connections.has(subresource ?? '');

/** Whether the answer may go on for as long as the client likes. */
export const isEndless = (request: ApiRequest): boolean =>
  request.verb === 'watch' || request.subresource === 'log' || isConnect(request);

export const isRead = ({ verb }: { verb: string }): boolean => verb === 'get' || verb === 'list' || verb === 'watch';

/** Reviews are questions, asked with POST: they store nothing. */
export const isReview = ({ group, resource }: GroupResource): boolean =>
  (group === 'authorization.k8s.io' || group === 'authentication.k8s.io') && resource.endsWith('reviews');

export const isSelfReview = (resource: GroupResource): boolean =>
  isReview(resource) && resource.resource.startsWith('selfsubject');

/** A review of one's own rights changes nothing, though it is a create. */
export const changesNothing = (action: GroupResource & { verb: string; subresource?: string }): boolean =>
  (isRead(action) && !isConnect(action)) || isSelfReview(action);

export const isLease = ({ group, resource }: GroupResource): boolean =>
  group === 'coordination.k8s.io' && resource === 'leases';

export const isEvent = ({ group, resource }: GroupResource): boolean =>
  resource === 'events' && (group === '' || group === 'events.k8s.io');
