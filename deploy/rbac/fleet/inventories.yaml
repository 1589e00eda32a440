# In home: to read inventories. Keep the Role and the binding of each type that the config has, in its namespace.
# RBAC cannot narrow a list by label, so the gateway may read every Secret in those namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wildgate-inventory-cluster-api
  namespace: fleet
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wildgate-inventory-cluster-api
  namespace: fleet
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: wildgate-inventory-cluster-api }
subjects:
  - { kind: ServiceAccount, namespace: wildgate, name: wildgate }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wildgate-inventory-argocd
  namespace: argocd
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wildgate-inventory-argocd
  namespace: argocd
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: wildgate-inventory-argocd }
subjects:
  - { kind: ServiceAccount, namespace: wildgate, name: wildgate }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wildgate-inventory-multicluster-runtime
  namespace: fleet
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wildgate-inventory-multicluster-runtime
  namespace: fleet
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: wildgate-inventory-multicluster-runtime }
subjects:
  - { kind: ServiceAccount, namespace: wildgate, name: wildgate }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wildgate-inventory-cluster-profile
  namespace: fleet
rules:
  - apiGroups: [multicluster.x-k8s.io]
    resources: [clusterprofiles]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wildgate-inventory-cluster-profile
  namespace: fleet
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: wildgate-inventory-cluster-profile }
subjects:
  - { kind: ServiceAccount, namespace: wildgate, name: wildgate }
