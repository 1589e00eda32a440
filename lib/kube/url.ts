/** Parses the Kubernetes part of a URL, such as `/apis/apps/v1/deployments?watch=true`, as an API server does. */
import { badPath, methodNotAllowed } from './errors.ts';
import { type ApiRequest, type GroupVersion, type Location, requestFor, type Verb } from './resource.ts';
import { formatFieldSelector } from './selectors.ts';

export type DiscoveryPath =
  { type: 'versions' } | { type: 'groups' } | { type: 'group'; group: string } | ({ type: 'resources' } & GroupVersion);

/** What a request asks for. */
export type Operation =
  | { type: 'resource'; request: ApiRequest }
  | { type: 'discovery'; path: DiscoveryPath }
  | { type: 'openapi'; groupVersion?: GroupVersion; query: URLSearchParams }
  | { type: 'document'; path: '/version' | '/openapi/v2' }
  | { type: 'health' }
  | { type: 'nonResource'; path: string; query: URLSearchParams }
  | { type: 'unknown'; path: string };

const workspacePattern = /^[a-z0-9][a-z0-9-]*(:[a-z0-9][a-z0-9-]*)*$/;

/** Whether the text can be a workspace's id or path. */
export const isWorkspaceName = (text: string): boolean => text.length <= 1024 && workspacePattern.test(text);

/** Separates a URL's path from its query. */
export function splitUrl(url: string): { segments: Segments; query: URLSearchParams } {
  const mark = url.indexOf('?');
  const path = mark < 0 ? url : url.slice(0, mark);
  return { segments: new Segments(path), query: new URLSearchParams(url.slice(path.length)) };
}

/** Parses a URL that starts at the Kubernetes path. */
export function parseOperation(method: string, url: string): Operation {
  const { segments, query } = splitUrl(url);
  return readOperation(method, segments, query);
}

/** A path, read one decoded segment at a time. */
export class Segments {
  readonly path: string;
  readonly #raw: string[];
  /** No segment needs decoding or checking. One test of the whole path shows that for most requests. */
  readonly #isPlain: boolean;
  #next = 1;

  constructor(path: string) {
    if (!path.startsWith('/')) throw badPath(path, 'it must start with a slash');
    this.path = path;
    this.#raw = path.split('/');
    this.#isPlain = /^(?:\/[\w*-][\w.:-]*)+$/.test(path);
    // kubectl joins a server URL that ends in a slash to a path that starts with one.
    while (this.#raw[this.#next] === '' && this.#next < this.#raw.length - 1) this.#next++;
  }

  peek(ahead = 0): string | undefined {
    const index = this.#next + ahead;
    const raw = this.#raw[index];
    if (raw === undefined || (raw === '' && index === this.#raw.length - 1)) return undefined;
    if (this.#isPlain) return raw;
    const segment = this.#decode(raw);
    if (!isPathSegment(segment)) throw badPath(this.path, `${JSON.stringify(segment)} cannot be a segment`);
    return segment;
  }

  take(): string | undefined {
    const segment = this.peek();
    if (segment !== undefined) this.#next++;
    return segment;
  }

  skip(word: string): boolean {
    return this.peek() === word && this.take() !== undefined;
  }

  /** The remaining path, still encoded. `.` and `..` segments are refused. */
  rest(): string {
    const rest = this.#raw
      .slice(this.#next)
      .map((raw) => `/${raw}`)
      .join('');
    if (/\/\.\.?(\/|$)/.test(this.#decode(rest))) throw badPath(this.path, 'it has a dot segment');
    return rest;
  }

  #decode(raw: string): string {
    try {
      return decodeURIComponent(raw);
    } catch {
      throw badPath(this.path, 'it has a broken percent escape');
    }
  }
}

/** Whether the text stays one segment when it is put in a path, as Kubernetes demands of every name. */
export const isPathSegment = (text: string): boolean =>
  text !== '' && text !== '.' && text !== '..' && !/[/%\p{Cc}\p{Cs}]/u.test(text);

/** Reads the remaining segments. */
export function readOperation(method: string, segments: Segments, query: URLSearchParams): Operation {
  const root = segments.take();
  let operation: Operation | undefined;
  if (root === 'api' || root === 'apis') {
    const path = readDiscoveryPath(root, segments);
    if (path.type === 'resources' && segments.peek() !== undefined) {
      return { type: 'resource', request: readRequest(method, path, segments, query) };
    }
    operation = { type: 'discovery', path };
  } else if (root === 'openapi') operation = readOpenApi(segments, query);
  else if (root === 'version') operation = { type: 'document', path: '/version' };
  else if (root !== undefined) operation = readNonResource(root, segments, query);

  if (!operation || segments.peek() !== undefined) return { type: 'unknown', path: segments.path };
  if (method !== 'GET' && method !== 'HEAD') throw methodNotAllowed(method, segments.path);
  return operation;
}

/** A list and not whatever is left, since on kcp a path such as `/clusters/…` or `/services/…` leads to other workspaces. */
const nonResourcePaths =
  /^\/((healthz|livez|readyz)(\/\w[\w.-]*)*|metrics(\/slis)?|statusz|flagz|openid\/v1\/jwks|\.well-known\/openid-configuration)$/;

function readNonResource(root: string, segments: Segments, query: URLSearchParams): Operation | undefined {
  const path = `/${root}${segments.rest()}`.replace(/\/$/, '');
  if (!nonResourcePaths.test(path)) return undefined;
  while (segments.take() !== undefined);
  return /^\/(healthz|livez|readyz)$/.test(path) ? { type: 'health' } : { type: 'nonResource', path, query };
}

function readDiscoveryPath(root: 'api' | 'apis', segments: Segments): DiscoveryPath {
  const group = root === 'api' ? '' : segments.take();
  if (group === undefined) return { type: 'groups' };
  const version = segments.take();
  if (version !== undefined) return { type: 'resources', group, version };
  return group ? { type: 'group', group } : { type: 'versions' };
}

function readOpenApi(segments: Segments, query: URLSearchParams): Operation | undefined {
  if (segments.skip('v2')) return { type: 'document', path: '/openapi/v2' };
  if (!segments.skip('v3')) return undefined;
  const root = segments.take();
  if (root === undefined) return { type: 'openapi', query };
  const path = root === 'api' || root === 'apis' ? readDiscoveryPath(root, segments) : undefined;
  if (path?.type !== 'resources') return undefined;
  return { type: 'openapi', groupVersion: { group: path.group, version: path.version }, query };
}

function readRequest(
  method: string,
  groupVersion: GroupVersion,
  segments: Segments,
  query: URLSearchParams,
): ApiRequest {
  const legacyWatch = method === 'GET' && segments.peek(1) !== undefined && segments.skip('watch');
  const location = readLocation(groupVersion, segments);
  if (legacyWatch) {
    if (location.subresource !== undefined) throw badPath(segments.path, 'a subresource cannot be watched');
    if (location.name !== undefined) {
      query.set('fieldSelector', formatFieldSelector([{ field: 'metadata.name', equal: true, value: location.name }]));
    }
    return requestFor({ ...location, name: undefined }, method, 'watch', query);
  }
  const verb = verbOf(method, location, query);
  if (!verb) throw methodNotAllowed(method, segments.path);
  return requestFor(location, method, verb, query);
}

function readLocation({ group, version }: GroupVersion, segments: Segments): Location {
  const third = segments.peek() === 'namespaces' ? segments.peek(2) : undefined;
  const namespaced = third !== undefined && third !== 'status' && third !== 'finalize';
  const namespace = namespaced && segments.skip('namespaces') ? segments.take() : undefined;
  const [resource = '', name, subresource] = [segments.take(), segments.take(), segments.take()];
  const location = { group, version, namespace, resource, name, subresource };
  if (subresource === 'proxy') return { ...location, rest: segments.rest() };
  // Aggregated servers have such paths, as KubeVirt does in `portforward/22`.
  return segments.peek() === undefined ? location : { ...location, rest: pathFrom(segments) };
}

/** The remaining segments, each checked as a name is. */
function pathFrom(segments: Segments): string {
  let path = '';
  while (segments.peek() !== undefined) path += `/${encodeURIComponent(segments.take() ?? '')}`;
  return path;
}

function verbOf(method: string, { name, subresource }: Location, query: URLSearchParams): Verb | undefined {
  const named = name !== undefined;
  switch (method) {
    case 'GET':
      return named ? 'get' : isTrue(query.get('watch')) ? 'watch' : 'list';
    case 'POST':
      return named && subresource === undefined ? undefined : 'create';
    case 'PUT':
      return named ? 'update' : undefined;
    case 'PATCH':
      return named ? 'patch' : undefined;
    case 'DELETE':
      return named ? 'delete' : 'deletecollection';
    default:
      return subresource === 'proxy' ? 'get' : undefined;
  }
}

/** Reads a boolean query parameter as the API server does: anything but `0` and `false` is true. */
export const isTrue = (value: string | null): boolean =>
  value !== null && value !== '0' && value.toLowerCase() !== 'false';
