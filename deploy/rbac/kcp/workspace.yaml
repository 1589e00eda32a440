# In home, always: the gateway reads its id and path from its LogicalCluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wildgate-workspace
rules:
  - apiGroups: [core.kcp.io]
    resources: [logicalclusters]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wildgate-workspace
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wildgate-workspace }
subjects:
  - { kind: ServiceAccount, namespace: wildgate, name: wildgate }
