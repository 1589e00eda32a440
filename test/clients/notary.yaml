# The install manifest of `controller-runtime notary`, as for one ordinary cluster.
apiVersion: v1
kind: Namespace
metadata: { name: notary }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deeds.notary.wildgate.dev
spec:
  group: notary.wildgate.dev
  scope: Namespaced
  names: { kind: Deed, plural: deeds }
  versions:
    - {
        name: v1,
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } },
      }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: seals.notary.wildgate.dev
spec:
  group: notary.wildgate.dev
  scope: Namespaced
  names: { kind: Seal, plural: seals }
  versions:
    - {
        name: v1,
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } },
      }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterseals.notary.wildgate.dev
spec:
  group: notary.wildgate.dev
  scope: Cluster
  names: { kind: ClusterSeal, plural: clusterseals }
  versions:
    - {
        name: v1,
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } },
      }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: notary, namespace: notary }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: notary }
rules:
  - { apiGroups: [notary.wildgate.dev], resources: [deeds, seals, clusterseals], verbs: [get, list, watch] }
  - { apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update] }
  - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: notary }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: notary }
subjects: [{ kind: ServiceAccount, name: notary, namespace: notary }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: notary-election, namespace: notary }
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update] }
  - { apiGroups: [""], resources: [events], verbs: [create, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: notary-election, namespace: notary }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: notary-election }
subjects: [{ kind: ServiceAccount, name: notary, namespace: notary }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: notary, namespace: notary }
spec:
  selector: { matchLabels: { app: notary } }
  template:
    metadata: { labels: { app: notary } }
    spec:
      serviceAccountName: notary
      containers: [{ name: notary, image: notary, args: [notary, "9443", /certs] }]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: { name: notary }
webhooks:
  - name: mutate.notary.wildgate.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: { service: { namespace: notary, name: notary, path: /mutate } }
    rules: [{ apiGroups: [notary.wildgate.dev], apiVersions: [v1], operations: [CREATE], resources: [deeds] }]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: { name: notary }
webhooks:
  - name: validate.notary.wildgate.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: { service: { namespace: notary, name: notary, path: /validate } }
    rules: [{ apiGroups: [notary.wildgate.dev], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deeds] }]
