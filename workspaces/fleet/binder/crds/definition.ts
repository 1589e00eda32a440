import type { Crd } from '../../../../lib/kube/kcp-shapes.ts';
import { type GroupVersionResource, resourceName } from '../../../../lib/kube/resource.ts';
import { crdKeys, crdType } from '../metadata.ts';
import { object, type Schema } from './openapi.ts';

/** Raise it with every change to a definition in this folder: clusters are upgraded by comparing it. */
export const formatVersion = 3;

interface Definition {
  kind: string;
  description: string;
  spec: Schema;
  status?: Schema;
  /** Printer columns: each one's JSON path, by its heading. */
  columns: Record<string, string>;
  /** Constraints on the whole object. */
  root?: Schema;
  /**
   * An older version that is served too. A cluster need not be able to reach the gateway, so no webhook converts. Both
   * versions have one schema with the fields of both, and an object reads in either as it was written.
   */
  alsoServedAs?: string;
}

export const conditionColumns = {
  Ready: '.status.conditions[?(@.type=="Ready")].status',
  Reason: '.status.conditions[?(@.type=="Ready")].reason',
};

/** The CRD of one of the fleet's own kinds. All are cluster-scoped. */
export function define(resource: GroupVersionResource, definition: Definition): Crd {
  const { kind, description, spec, status, columns, root, alsoServedAs } = definition;
  const version = {
    name: resource.version,
    served: true,
    storage: true,
    schema: { openAPIV3Schema: object(description, { spec, ...(status && { status }) }, root) },
    subresources: status && { status: {} },
    additionalPrinterColumns: [
      ...Object.entries(columns).map(([name, jsonPath]) => ({ name, type: 'string', jsonPath })),
      { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
    ],
  };
  return {
    ...crdType,
    metadata: {
      name: resourceName(resource),
      labels: { [crdKeys.purpose]: 'fleet' },
      annotations: { [crdKeys.formatVersion]: String(formatVersion) },
    },
    spec: {
      group: resource.group,
      scope: 'Cluster',
      names: { plural: resource.resource, kind, categories: ['kcp'] },
      versions: alsoServedAs ? [version, { ...version, name: alsoServedAs, storage: false }] : [version],
    },
  };
}
