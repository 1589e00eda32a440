import { type Kind, pluralOf, resourceSchemaManifest, untilServed, widgets } from './kinds.ts';
import type { KubeObject } from './objects.ts';
import { allow, FLEET_MEMBERS } from './rbac.ts';
import { createWhenServed, untilObject, type Workspace } from './workspace.ts';
import type { World } from './world.ts';

export const API_EXPORTS = '/apis/apis.kcp.io/v1alpha2/apiexports';
export const API_BINDINGS = '/apis/apis.kcp.io/v1alpha2/apibindings';
const RESOURCE_SCHEMAS = '/apis/apis.kcp.io/v1alpha1/apiresourceschemas';

export interface Claim {
  /** Default: the core group. */
  group?: string;
  resource: string;
  /** Default: all. */
  verbs?: string[];
  resourceNames?: string[];
  defaultSelector?: object;
}

/** A tenant's answer to a claim. By default it is accepted, for all objects. */
export interface ClaimAnswer extends Claim {
  selector?: { matchAll?: boolean; matchLabels?: Record<string, string>; matchExpressions?: object[] };
  state?: 'Accepted' | 'Rejected';
}

export interface Export {
  name: string;
  kinds: Kind[];
  claims: Claim[];
  home: Workspace;
  /** Its virtual workspace's path on the gateway, without a view. */
  endpoint: string;
}

/** Creates an export in home, by default `widgets` with no claims. A fleet's binder must be running. */
export async function createExport(
  { backend, home }: World,
  { name = 'widgets', kinds = [widgets], claims = [] }: Partial<Pick<Export, 'name' | 'kinds' | 'claims'>> = {},
): Promise<Export> {
  if (backend === 'fleet') {
    const rule = { apiGroups: ['apis.kcp.io'], resources: ['apiexports'], resourceNames: [name], verbs: ['bind'] };
    await allow(home, `bind-${name}`, FLEET_MEMBERS, [rule]);
  }
  const resources = [];
  for (const kind of kinds) {
    const schema = await createWhenServed(home.client, RESOURCE_SCHEMAS, resourceSchemaManifest(kind));
    resources.push({ group: kind.group, name: pluralOf(kind), schema: schema.metadata.name, storage: { crd: {} } });
  }
  await createWhenServed(home.client, API_EXPORTS, {
    apiVersion: 'apis.kcp.io/v1alpha2',
    kind: 'APIExport',
    metadata: { name },
    spec: { resources, permissionClaims: claims.map(permissionClaim) },
  });
  return { name, kinds, claims, home, endpoint: `/services/apiexport/${home.id}/${name}` };
}

/** An APIBinding named after the export. By default it accepts all of the export's claims. */
export function bindingManifest(exported: Export, { claims = exported.claims }: { claims?: ClaimAnswer[] } = {}) {
  return {
    apiVersion: 'apis.kcp.io/v1alpha2',
    kind: 'APIBinding',
    metadata: { name: exported.name },
    spec: {
      reference: { export: { path: exported.home.path, name: exported.name } },
      permissionClaims: claims.map(({ selector = { matchAll: true }, state = 'Accepted', ...claim }: ClaimAnswer) => ({
        ...permissionClaim(claim),
        selector,
        state,
      })),
    },
  };
}

/** Binds a tenant, and waits until the binding is Bound and the tenant serves the export's kinds. */
export async function bind(
  tenant: Workspace,
  exported: Export,
  options?: { claims?: ClaimAnswer[] },
): Promise<KubeObject> {
  await createWhenServed(tenant.client, API_BINDINGS, bindingManifest(exported, options));
  const path = `${API_BINDINGS}/${exported.name}`;
  const binding = await untilObject(tenant.client, path, ({ status }) => status?.phase === 'Bound');
  for (const kind of exported.kinds) await untilServed(tenant, kind);
  return binding;
}

function permissionClaim({ group = '', resource, verbs = ['*'], resourceNames, defaultSelector }: Claim) {
  return { group, resource, verbs, resourceNames, defaultSelector };
}
