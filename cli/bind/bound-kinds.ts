/** The kinds that a binding has brought into a workspace, and their objects. */
import { crds } from '../../lib/kube/kcp.ts';
import type { APIBinding, Crd, KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { versionsOf } from '../../lib/kube/kinds.ts';
import { type GroupVersionResource, resourceName } from '../../lib/kube/resource.ts';
import { hasCode, messageOf } from '../../lib/kube/status.ts';
import { isMadeFor } from '../../workspaces/fleet/binder/bound-crd.ts';
import { boundCrdSelector } from '../../workspaces/fleet/binder/fleet.ts';
import { bindingFinalizer } from '../../workspaces/fleet/binder/metadata.ts';
import { pluralize } from '../doctor/wording.ts';
import type { BindClient } from './client.ts';

/** One kind's objects, or why they cannot be read. */
export interface Contents {
  resource: GroupVersionResource;
  objects: KubeObject[];
  unreadable?: string;
}

/** On a fleet, the CRDs that go with the binding. One without the binder's finalizer has none, whatever they say. */
export async function boundCrds(tenant: BindClient, binding: APIBinding): Promise<Crd[]> {
  if (!binding.metadata.finalizers?.includes(bindingFinalizer)) return [];
  const all = await tenant.list<Crd>(crds, { labelSelector: boundCrdSelector });
  return all?.filter((crd) => isMadeFor(binding, crd)) ?? [];
}

/** The stored version if it is served, since reading it needs no conversion webhook. */
export function resourceOf({ spec: { group, names, versions } }: Crd): GroupVersionResource {
  const version = versions.find(({ served, storage }) => served && storage) ?? versions.find(({ served }) => served);
  return { group, version: version?.name ?? versions[0]?.name ?? '', resource: names.plural };
}

export async function boundResources(
  tenant: BindClient,
  binding: APIBinding,
  onKcp: boolean,
): Promise<GroupVersionResource[]> {
  if (!onKcp) return (await boundCrds(tenant, binding)).map(resourceOf);
  const { kinds, failure } = await tenant.workspace.discoveryCache.all(0);
  if (failure) throw failure;
  return (binding.status?.boundResources ?? []).flatMap(({ group, resource, storageVersions }) => {
    const served = versionsOf(kinds, { group, resource }).map(({ version }) => version);
    const version = served.find((name) => name === storageVersions?.at(-1)) ?? served[0];
    return version ? [{ group, version, resource }] : [];
  });
}

/** A conversion webhook that is down makes a kind unreadable, which must not stop a tenant from leaving. */
export const contentsOf = (tenant: BindClient, resources: readonly GroupVersionResource[]): Promise<Contents[]> =>
  Promise.all(
    resources.map((resource) =>
      tenant.listMetadata(resource).then(
        (objects) => ({ resource, objects }),
        (error: unknown) =>
          hasCode(error, 429, 500, 503, 504)
            ? { resource, objects: [], unreadable: messageOf(error) }
            : Promise.reject(error),
      ),
    ),
  );

export const countOf = (contents: readonly Contents[]): number =>
  contents.reduce((sum, { objects }) => sum + objects.length, 0);

export function describeCount(contents: readonly Contents[]): string {
  const count = countOf(contents);
  if (!contents.some(({ unreadable }) => unreadable)) return pluralize(count, 'object');
  return count > 0 ? `at least ${pluralize(count, 'object')}` : 'an unknown number of objects';
}

/** `2 widgets.example.com, 1 gadgets.example.com`. */
export const describeContents = (contents: readonly Contents[]): string =>
  contents
    .filter(({ objects, unreadable }) => objects.length > 0 || unreadable)
    .map(
      ({ resource, objects, unreadable }) =>
        `${unreadable ? 'an unknown number of' : objects.length} ${resourceName(resource)}`,
    )
    .join(', ');
