/** The finalizer, labels and annotations that the binder puts on objects. */

/** Added to a binding before its first CRD is created, and removed once its CRDs are deleted or orphaned. */
export const bindingFinalizer = 'wildgate.dev/bound-resources';

export const crdType = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };

/**
 * The keys by which the binder recognizes the CRDs that it created. `purpose` is a label, and the others are
 * annotations.
 */
export const crdKeys = {
  /** `fleet` on the binder's own kinds, and `binding` on an export's. */
  purpose: 'wildgate.dev/crd',
  formatVersion: 'wildgate.dev/format-version',
  binding: 'wildgate.dev/binding',
  export: 'wildgate.dev/export',
  schema: 'wildgate.dev/schema',
  schemaUid: 'wildgate.dev/schema-uid',
} as const;
