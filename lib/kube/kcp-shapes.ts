/**
 * The objects of kcp's API and CRDs, as far as the gateway reads or writes them. A fleet uses the same ones.
 *
 * On a fleet, a tenant can rewrite its CRDs and store anything. So each object that a grant is computed from is defined
 * as a schema in `shapes`, which informers check, and its type is derived from that schema.
 */
import { z } from 'zod';
import type { LabelRequirement } from './selectors.ts';

export interface ObjectMeta {
  name: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: { kind: string; name: string; uid?: string }[];
}

export interface KubeObject {
  metadata: ObjectMeta;
}

export interface Condition {
  type: string;
  status: 'True' | 'False' | 'Unknown';
  severity?: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

/** Where a webhook is served. */
export interface ClientConfig {
  url?: string;
  service?: { namespace: string; name: string };
}

/** Gives a field a type without checking it: any value passes, and so does a missing one. */
const unchecked = <T>() => z.unknown().optional() as z.ZodType as z.ZodType<T>;

const text = z.string();
const texts = z.array(text).optional();
const listOf = <Item extends z.ZodType>(item: Item) => z.array(item).optional();

const metadata = z.object({ name: text }) as z.ZodType<ObjectMeta>;
const statusWith = <Fields extends z.ZodRawShape>(fields: Fields) =>
  z.object({ conditions: unchecked<Condition[]>().optional(), ...fields }).optional();

const exportReference = z.object({ path: text.optional(), name: text });
const exportedResource = z.object({
  group: text,
  name: text,
  schema: text,
  /** `virtual`: only on kcp, where the endpoint slice that it names serves the objects. */
  storage: unchecked<{ virtual?: { reference?: { apiGroup?: string; kind?: string; name?: string } } }>().optional(),
});
/** The most entries in a claim's `resourceSelector`. */
export const maxResourceSelectors = 100;
const resourceSelector = z.object({ name: text.optional(), namespace: text.optional() });
/** Any string passes: a selector with an unknown operator grants nothing. */
const operator = text as z.ZodType as z.ZodType<LabelRequirement['operator']>;
const claimSelector = z.object({
  matchAll: z.boolean().optional(),
  matchLabels: z.record(text, text).optional(),
  matchExpressions: listOf(z.object({ key: text, operator, values: texts })),
});
const permissionClaim = z.object({
  group: text.optional(),
  /** On a fleet, it may be a subresource: `pods/eviction`. */
  resource: text,
  /** Only on a fleet. */
  resourceNames: texts,
  verbs: texts,
  identityHash: text.optional(),
  defaultSelector: unchecked<z.infer<typeof claimSelector>>().optional(),
  /** These two are `v1alpha1`'s, and only on a fleet. An object must match one entry of `resourceSelector`. */
  all: z.boolean().optional(),
  resourceSelector: z.array(resourceSelector).max(maxResourceSelectors).optional(),
});
const acceptableClaim = permissionClaim.extend({
  state: unchecked<string>().optional(),
  selector: claimSelector.optional(),
});
const boundResource = z.object({
  group: text,
  resource: text,
  schema: unchecked<{ name?: string }>().optional(),
  storageVersions: unchecked<string[]>().optional(),
});
const policyRule = z.object({ verbs: texts, apiGroups: texts, resources: texts, resourceNames: texts });
const schemaVersion = z.object({
  name: text,
  served: unchecked<boolean>(),
  storage: unchecked<boolean>(),
  schema: z.unknown().optional(),
  subresources: unchecked<{ status?: object; scale?: object }>().optional(),
  selectableFields: unchecked<{ jsonPath: string }[]>().optional(),
});

export const shapes = {
  apiBinding: z.object({
    metadata,
    spec: z.object({
      reference: z.object({ export: exportReference.optional() }).optional(),
      permissionClaims: listOf(acceptableClaim),
    }),
    status: statusWith({
      apiExportClusterName: unchecked<string>().optional(),
      phase: unchecked<string>().optional(),
      boundResources: listOf(boundResource),
      appliedPermissionClaims: unchecked<z.infer<typeof permissionClaim>[]>().optional(),
    }),
  }),
  apiExport: z.object({
    metadata,
    spec: z
      .object({
        resources: listOf(exportedResource),
        latestResourceSchemas: texts,
        permissionClaims: listOf(permissionClaim),
      })
      .optional(),
    status: statusWith({}),
  }),
  apiResourceSchema: z.object({
    metadata,
    spec: z.object({
      group: text,
      names: z.object({
        plural: text,
        singular: text.optional(),
        kind: text,
        listKind: unchecked<string>().optional(),
        shortNames: texts,
        categories: texts,
      }),
      scope: unchecked<'Namespaced' | 'Cluster'>(),
      versions: z.array(schemaVersion),
      conversion: unchecked<{ strategy?: string; webhook?: { clientConfig?: ClientConfig } }>().optional(),
    }),
    status: statusWith({}),
  }),
  logicalCluster: z.object({
    metadata,
    spec: unchecked<{ initializers?: string[]; terminators?: string[] }>().optional(),
    status: statusWith({ phase: unchecked<string>().optional(), initializers: texts, terminators: texts }),
  }),
  workspaceType: z.object({
    metadata,
    spec: z
      .object({
        initializer: unchecked<boolean>().optional(),
        terminator: unchecked<boolean>().optional(),
        initializerPermissions: listOf(policyRule),
        terminatorPermissions: listOf(policyRule),
        defaultAPIBindings: unchecked<{ path?: string; export?: string }[]>().optional(),
        defaultAPIBindingLifecycle: unchecked<string>().optional(),
      })
      .optional(),
    status: statusWith({ virtualWorkspaces: unchecked<{ type?: string; url: string }[]>().optional() }),
  }),
};

export type APIBinding = z.infer<typeof shapes.apiBinding>;
export type APIExport = z.infer<typeof shapes.apiExport>;
export type APIResourceSchema = z.infer<typeof shapes.apiResourceSchema>;
export type LogicalCluster = z.infer<typeof shapes.logicalCluster>;
export type WorkspaceType = z.infer<typeof shapes.workspaceType>;

export type ExportedResource = z.infer<typeof exportedResource>;
export type ResourceSelector = z.infer<typeof resourceSelector>;
export type PermissionClaim = z.infer<typeof permissionClaim>;
export type AcceptableClaim = z.infer<typeof acceptableClaim>;
export type SchemaVersion = z.infer<typeof schemaVersion>;

export interface APIExportEndpointSlice extends KubeObject {
  spec: { export: z.infer<typeof exportReference>; partition?: string };
  status?: { conditions?: Condition[]; endpoints?: { url: string }[] };
}

/** A CRD's spec is that of an APIResourceSchema, except that each version wraps its schema. */
export interface Crd extends KubeObject {
  spec: Omit<APIResourceSchema['spec'], 'versions'> & {
    versions: (SchemaVersion & { schema?: { openAPIV3Schema?: unknown } })[];
  };
  status?: { conditions?: Condition[] | null; storedVersions?: string[] | null };
}
