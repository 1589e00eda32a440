/** The finalizer, labels and annotations that the binder puts on objects. */

/** On a binding from before its first CRD is made, until the binder has decided what becomes of its CRDs. */
export const bindingFinalizer = 'wildgate.dev/bound-resources';

export const crdType = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };

/** How the binder knows the CRDs that it made. `purpose` is a label, and the others are annotations. */
export const crdKeys = {
  /** `fleet` on the binder's own kinds, and `binding` on an export's. */
  purpose: 'wildgate.dev/crd',
  formatVersion: 'wildgate.dev/format-version',
  binding: 'wildgate.dev/binding',
  export: 'wildgate.dev/export',
  schema: 'wildgate.dev/schema',
  schemaUid: 'wildgate.dev/schema-uid',
} as const;
