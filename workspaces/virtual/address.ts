/** Parses and formats gateway URLs: `<virtual workspace><view><Kubernetes path>`. */
import { badPath } from '../../lib/kube/errors.ts';
import { isWorkspaceName, type Operation, readOperation, Segments, splitUrl } from '../../lib/kube/url.ts';
import { memoizeByText } from '../../lib/memo.ts';
import { servicePath } from './definition.ts';
import { type Endpoint, serviceDefinitions, type ServiceEndpoint, type ServiceType, traitsOf } from './definitions.ts';

export type ViewName = { type: 'wildcard' } | { type: 'flat' } | { type: 'member'; workspace: string };

/** The part of a URL before the Kubernetes path. */
export interface Address {
  endpoint: Endpoint;
  /** Missing when the URL names none. */
  view?: ViewName;
}

const serviceTypes = Object.keys(serviceDefinitions) as ServiceType[];
const objectNamePattern = /^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$/;

export function parseUrl(method: string, url: string): { address: Address; operation: Operation } {
  const { segments, query } = splitUrl(url);
  return { address: readAddress(segments), operation: readOperation(method, segments, query) };
}

/** Parses a virtual workspace and view with nothing after them, such as `/flat`. */
export const parseAddress = memoizeByText((path): Address => {
  const segments = new Segments(path);
  const address = readAddress(segments);
  if (segments.peek() !== undefined) {
    throw badPath(path, 'expected a virtual workspace and a view, such as /flat or /services/apiexport/home/widgets');
  }
  return address;
});

export function formatAddress({ endpoint, view }: Address): string {
  const suffix =
    view?.type === 'member' ? `/clusters/${view.workspace}` : view?.type === 'flat' ? '/flat' : '/clusters/*';
  return formatEndpoint(endpoint) + (view ? suffix : '');
}

export const formatEndpoint = (endpoint: Endpoint): string =>
  endpoint.type === 'root' ? '' : servicePath(serviceDefinitions[endpoint.type].url, endpoint);

/** Two that are not may still be one, by the id and the path of its workspace. */
export const isSpelledAlike = (a: Endpoint, b: Endpoint): boolean =>
  a.type === 'root' || b.type === 'root'
    ? a.type === b.type
    : a.type === b.type && a.name === b.name && a.workspace === b.workspace;

export const sliceOf = (endpoint: Endpoint): string | undefined => ('slice' in endpoint ? endpoint.slice : undefined);

/** Tells virtual workspaces apart. Each endpoint slice of an export has the export's URL, but members of its own. */
export function endpointKey(endpoint: Endpoint): string {
  const slice = sliceOf(endpoint);
  return formatEndpoint(endpoint) + (slice === undefined ? '' : ` (slice ${slice})`);
}

function readAddress(segments: Segments): Address {
  const endpoint = segments.skip('services') ? readService(segments) : { type: 'root' as const };
  if (segments.skip('flat')) {
    if (traitsOf(endpoint).withoutHome) throw badPath(segments.path, 'this service has no flat view. Use /clusters/*');
    return { endpoint, view: { type: 'flat' } };
  }
  if (!segments.skip('clusters')) return { endpoint };
  const workspace = segments.take() ?? '';
  if (workspace === '*') return { endpoint, view: { type: 'wildcard' } };
  if (!isWorkspaceName(workspace)) throw badPath(segments.path, "/clusters/ needs a workspace's id or path, or *");
  return { endpoint, view: { type: 'member', workspace } };
}

function readService(segments: Segments): ServiceEndpoint {
  const service = segments.take();
  const type = serviceTypes.find((each) => serviceDefinitions[each].url.service === service);
  if (!type) {
    const known = serviceTypes.map((each) => serviceDefinitions[each].url.service);
    throw badPath(segments.path, `the services are ${known.join(', ')}`);
  }
  const { url } = serviceDefinitions[type];
  const { workspace, name } = url.parse(() => segments.take() ?? '');
  if (isWorkspaceName(workspace) && (name === undefined || objectNamePattern.test(name)))
    return { type, workspace, name: name ?? '' };
  throw badPath(segments.path, `expected /services/${service}/${url.shape}`);
}
