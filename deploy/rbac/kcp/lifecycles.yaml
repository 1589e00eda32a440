# In the types' workspace: to serve initializers and terminators.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wildgate-lifecycles
rules:
  - apiGroups: [tenancy.kcp.io]
    resources: [workspacetypes]
    verbs: [get, list, watch, initialize, terminate]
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
