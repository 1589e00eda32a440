# In every cluster: to serve exports. Their kinds and claims go in content.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wildgate-exports
rules:
  - apiGroups: [apis.kcp.io]
    resources: [apiexports, apiresourceschemas]
    verbs: [list, watch]
  - apiGroups: [apis.kcp.io]
    resources: [apibindings, apiexportendpointslices]
    verbs: [get, list, watch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wildgate-exports
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wildgate-exports }
subjects:
  - { kind: ServiceAccount, namespace: wildgate, name: wildgate }
