// Self-service namespaces across clusters, written as for one cluster: one client, and one cache for each kind. This
// file maps each watch event to the objects that must be reconciled.
import type * as k8s from '@kubernetes/client-node';
import { inform, workQueue } from '../control-loop.ts';
import {
  labels,
  memberType,
  requestType,
  type Resource,
  type Space,
  type SpaceRequest,
  spaceType,
  tierType,
  type Type,
} from './api.ts';
import { core, custom } from './client.ts';
import { flatName, requestOf } from './names.ts';
import { reconcileRequest } from './request.ts';
import { reconcileSpace } from './space.ts';

/** The resync renews tokens and repairs RBAC. A token is renewed halfway through its life of at least ten minutes. */
const resyncMs = 120_000;

const generations = new Map<string, string>();
const queueRequest = workQueue(reconcileRequest, ({ name, namespace }): unknown => requests.get(name, namespace));
const queueSpace = workQueue(reconcileSpace, ({ name }): unknown => spaces.get(name));

const requests = informOf<SpaceRequest>(requestType, (request) => {
  if (hasNewGeneration(request, requests)) queueRequest(request.metadata);
});

const spaces = informOf<Space>(spaceType, (space) => {
  if (hasNewGeneration(space, spaces)) queueSpace(space.metadata);
  queueRequest(requestOf(space));
  for (const { member, name } of space.status?.namespaces ?? []) queueRequestsIn(flatName(space, member, name));
});

informOf(tierType, ({ metadata: { name } }) => {
  for (const { metadata, spec } of requests.list()) if (spec?.tierName === name) queueRequest(metadata);
  for (const { metadata, spec } of spaces.list()) if (spec.tierName === name) queueSpace(metadata);
});

informOf(memberType, queueAll);
setInterval(queueAll, resyncMs);

inform<Resource>(
  { path: '/api/v1/namespaces', labelSelector: labels.space },
  () => core.listNamespace({ labelSelector: labels.space }),
  ({ metadata }) => {
    const space = spaces.get(metadata.labels?.[labels.space] ?? '');
    if (space) queueSpace(space.metadata);
    queueRequestsIn(metadata.name);
  },
);

inform<Resource>(
  { path: '/api/v1/secrets', labelSelector: labels.request },
  () => core.listSecretForAllNamespaces({ labelSelector: labels.request }),
  ({ metadata }) => {
    const owner = requests.get(metadata.ownerReferences?.[0]?.name ?? '', metadata.namespace);
    if (owner) queueRequest(owner.metadata);
  },
);

function informOf<T extends Resource>(type: Type, onChange: (object: T) => void): k8s.ObjectCache<T> {
  const path = `/apis/${type.group}/${type.version}/${type.plural}`;
  return inform({ path }, () => custom.listCustomObjectForAllNamespaces(type), onChange);
}

/**
 * Whether an object was added, deleted or got a new generation. The controller's own status writes need no reconcile.
 */
function hasNewGeneration({ metadata }: Resource, cache: k8s.ObjectCache<Resource>): boolean {
  const { namespace, name, uid, generation } = metadata;
  const id = `${namespace}/${name}`;
  const before = generations.get(id);
  if (cache.get(name, namespace)) generations.set(id, `${uid}/${generation}`);
  else generations.delete(id);
  return generations.get(id) !== before;
}

function queueRequestsIn(namespace: string): void {
  for (const { metadata } of requests.list(namespace)) queueRequest(metadata);
}

function queueAll(): void {
  for (const { metadata } of requests.list()) queueRequest(metadata);
  for (const space of spaces.list()) {
    queueSpace(space.metadata);
    const request = requestOf(space);
    if (!requests.get(request.name, request.namespace)) queueRequest(request);
  }
}
