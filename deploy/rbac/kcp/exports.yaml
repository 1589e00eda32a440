# In the exports' workspace. Tenants give the gateway nothing but their bindings.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wildgate-exports
rules:
  - apiGroups: [apis.kcp.io]
    resources: [apiexports, apiresourceschemas]
    verbs: [list, watch]
  # Give this also in any other workspace that holds a token's --endpoint-slice.
  - apiGroups: [apis.kcp.io]
    resources: [apiexportendpointslices]
    verbs: [get, list, watch]
  # Name your exports under resourceNames to leave out the others.
  - apiGroups: [apis.kcp.io]
    resources: [apiexports/content]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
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
