/** A flat view of two tenants, and short ways to send a request through it or read an object from it. */
import { flatSchema } from '../../../config/flat.ts';
import { JsonNode } from '../../../lib/codec/json.ts';
import { mediaTypes, withCheckedBody } from '../../../lib/kube/body.ts';
import { findKind, type Kind } from '../../../lib/kube/kinds.ts';
import { type ApiRequest, parseApiVersion, pathOf } from '../../../lib/kube/resource.ts';
import { translateIn } from '../../../views/flat/inbound.ts';
import { translateOut } from '../../../views/flat/outbound.ts';
import { compileRules } from '../../../views/flat/rules.ts';
import type { FlatScope } from '../../../views/flat/scope.ts';
import { parseUrl } from '../../../workspaces/virtual/address.ts';

const define = (namespaced: boolean, lines: string[]): Kind[] =>
  lines.map((line) => {
    const [apiVersion = '', kind = '', resource = `${kind.toLowerCase()}s`] = line.split(' ');
    return { ...parseApiVersion(apiVersion), kind, resource, namespaced, singular: '', verbs: [], subresources: [] };
  });

const kinds = [
  ...define(true, [
    'v1 Binding',
    'v1 ConfigMap',
    'v1 Endpoints endpoints',
    'v1 Event',
    'v1 PersistentVolumeClaim',
    'v1 Pod',
    'v1 PodTemplate',
    'v1 ReplicationController',
    'v1 Secret',
    'v1 Service',
    'v1 ServiceAccount',
    'apps/v1 DaemonSet',
    'apps/v1 Deployment',
    'apps/v1 ReplicaSet',
    'apps/v1 StatefulSet',
    'batch/v1 Job',
    'networking.k8s.io/v1 NetworkPolicy networkpolicies',
    'policy/v1 PodDisruptionBudget',
    'authorization.k8s.io/v1 LocalSubjectAccessReview',
    'batch/v1 CronJob',
    'cert-manager.io/v1 Certificate',
    'cert-manager.io/v1 Issuer',
    'coordination.k8s.io/v1 Lease',
    'discovery.k8s.io/v1 EndpointSlice',
    'events.k8s.io/v1 Event',
    'example.com/v1 Plant',
    'example.com/v1 Widget',
    'gateway.networking.k8s.io/v1 HTTPRoute',
    'rbac.authorization.k8s.io/v1 RoleBinding',
  ]),
  ...define(false, [
    'v1 Namespace',
    'v1 Node',
    'v1 PersistentVolume',
    'apis.kcp.io/v1alpha2 APIBinding',
    'authentication.k8s.io/v1 TokenReview',
    'authorization.k8s.io/v1 SelfSubjectAccessReview',
    'authorization.k8s.io/v1 SelfSubjectRulesReview',
    'authorization.k8s.io/v1 SubjectAccessReview',
    'cert-manager.io/v1 ClusterIssuer',
    'certificates.k8s.io/v1 CertificateSigningRequest',
    'core.kcp.io/v1alpha1 LogicalCluster',
    'example.com/v1 Garden',
    'example.com/v1 Policy policies',
    'rbac.authorization.k8s.io/v1 ClusterRole',
    'rbac.authorization.k8s.io/v1 ClusterRoleBinding',
    'storage.k8s.io/v1 StorageClass storageclasses',
  ]),
];

/** By resource, with its group where two share a name. */
export function kindNamed(name: string): Kind {
  const kind = kinds.find(({ resource, group }) => name === resource || name === `${resource}.${group}`);
  if (!kind) throw new Error(`the fixtures have no ${name}`);
  return kind;
}

/** The caller reaches alpha and beta, but not the member `hidden`. Plants and Gardens are exported. */
export function scopeWith(config: unknown = {}, overrides: Partial<FlatScope> = {}): FlatScope {
  return {
    rules: compileRules(flatSchema.parse(config)),
    home: 'home',
    isMember: (id) => id === 'alpha' || id === 'beta',
    isKnown: (id) => id === 'alpha' || id === 'beta' || id === 'hidden',
    lifecycle: false,
    isExported: ({ resource }) => resource === 'plants' || resource === 'gardens',
    isClaimed: () => false,
    kindOf: (group, name) => kinds.find((kind) => kind.group === group && kind.kind === name),
    ...overrides,
  };
}

export const plain = scopeWith();

/** The root of a fleet, where home is a member like the others. */
export const homeIsMember = scopeWith(
  {},
  { isMember: (id) => id === 'home' || plain.isMember(id), isKnown: (id) => id === 'home' || plain.isKnown(id) },
);

export interface Sending {
  scope?: FlatScope;
  type?: keyof typeof mediaTypes;
  accept?: string;
  owner?: string;
}

/** `line` is a method and a URL. A body that is no Buffer is sent as JSON. */
export function requestOf(line: string, body?: unknown, { type = 'json', accept }: Sending = {}): ApiRequest {
  const space = line.indexOf(' ');
  const { operation } = parseUrl(line.slice(0, space), line.slice(space + 1));
  if (operation.type !== 'resource') throw new Error(`${line} names no resource`);
  const headers = { 'content-type': mediaTypes[type], ...(accept && { accept }) };
  const bytes = Buffer.isBuffer(body) ? body : Buffer.from(JSON.stringify(body) ?? '');
  return withCheckedBody({ ...operation.request, headers }, bytes, { maxBodyBytes: 3 << 20, maxDepth: 100 });
}

export function send(line: string, body?: unknown, options: Sending = {}) {
  const flat = requestOf(line, body, options);
  const kind = findKind(kinds, flat) as Kind;
  const { request, target, warnings } = translateIn(flat, kind, options.scope ?? plain, options.owner);
  const bytes = request.body as Buffer;
  const query = [...request.query].map((pair) => pair.join('=')).join('&');
  return {
    target,
    warnings,
    bytes,
    /** The workspace, or else the target's type and placement. */
    to: target.type === 'one' ? target.workspace : target.type === 'all' ? `all ${target.placement}` : target.type,
    url: pathOf(request) + (query && `?${query}`),
    json: () => JSON.parse(bytes.toString()) as unknown,
  };
}

/** The request line that replaces an object of this resource, or posts to `resource/subresource`. */
export function writeLine(name: string, workspace = 'alpha', method = 'PUT'): string {
  const [resource = '', subresource] = name.split('/');
  const kind = kindNamed(resource);
  const prefix = workspace === 'home' ? '' : `${workspace}--`;
  const place = kind.namespaced ? { namespace: `${prefix}default`, name: 'x' } : { name: `${prefix}x` };
  return `${subresource && subresource !== 'scale' ? 'POST' : method} ${pathOf({ ...kind, ...place, subresource })}`;
}

export function readBytes(name: string, workspace: string, bytes: Buffer, scope = plain): Buffer {
  const [resource = '', subresource] = name.split('/');
  const object = JsonNode.parse(bytes);
  return translateOut({ workspace, object }, kindNamed(resource), scope, subresource).object.bytes();
}

export const read = (name: string, workspace: string, stored: unknown, scope = plain): unknown =>
  JSON.parse(readBytes(name, workspace, Buffer.from(JSON.stringify(stored)), scope).toString());
