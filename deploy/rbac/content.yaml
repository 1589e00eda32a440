# An example to edit: what tokens without --as may reach at the root. On a fleet, also list what exports and
# lifecycles grant, and apply it in every member. A write under a claim's selector needs get as well.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wildgate-content
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wildgate-content
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wildgate-content }
subjects:
  - { kind: ServiceAccount, namespace: wildgate, name: wildgate }
