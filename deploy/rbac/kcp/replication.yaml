# In the workspace of a CachedResourceEndpointSlice: to serve /services/replication. Its export's needs exports.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wildgate-replication
rules:
  - apiGroups: [cache.kcp.io]
    resources: [cachedresourceendpointslices]
    verbs: [get, list, watch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wildgate-replication
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wildgate-replication }
subjects:
  - { kind: ServiceAccount, namespace: wildgate, name: wildgate }
