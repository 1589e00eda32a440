# In every cluster: to serve initializers and terminators. What they write goes in content.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wildgate-lifecycles
rules:
  - apiGroups: [tenancy.kcp.io]
    resources: [workspacetypes]
    verbs: [get, list, watch]
  - apiGroups: [core.kcp.io]
    resources: [logicalclusters]
    verbs: [get, list, watch]
  - apiGroups: [core.kcp.io]
    resources: [logicalclusters/status]
    verbs: [get, update, patch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wildgate-lifecycles
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wildgate-lifecycles }
subjects:
  - { kind: ServiceAccount, namespace: wildgate, name: wildgate }
