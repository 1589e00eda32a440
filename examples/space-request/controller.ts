// Self-service namespaces across clusters, written as for one cluster: one client, and one cache for each kind.
// This file says which change brings which object to its reconciler.
import type * as k8s from '@kubernetes/client-node';
import { inform, workQueue } from '../control-loop.ts';
import {
  labels,
  memberType,
  type Resource,
  requestType,
  type Space,
  type SpaceRequest,
  spaceType,
  type Type,
  tierType,
} from './api.ts';
import { core, custom } from './client.ts';
import { flatName, requestOf } from './names.ts';
import { reconcileRequest } from './request.ts';
import { reconcileSpace } from './space.ts';

/** Renews tokens and repairs RBAC. A token is due halfway through its life, which is at least ten minutes. */
const resyncMs = 120_000;

const queueRequest = workQueue(reconcileRequest, ({ name, namespace }): unknown => requests.get(name, namespace));
const queueSpace = workQueue(reconcileSpace, ({ name }): unknown => spaces.get(name));

const requests = informOf<SpaceRequest>(requestType, ({ metadata }) => queueRequest(metadata));

const spaces = informOf<Space>(spaceType, (space) => {
  queueSpace(space.metadata);
  queueRequest(requestOf(space));
  for (const { member, name } of space.status?.namespaces ?? []) queueRequestsIn(flatName(space, member, name));
});

informOf(tierType, queueAll);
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
