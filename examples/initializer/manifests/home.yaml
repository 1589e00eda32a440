# For home: the type of workspace, the right to use it, and the controllers' settings.
apiVersion: v1
kind: Namespace
metadata:
  name: initializer
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: initializer
data:
  type: tenant
  export: widgets
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: use-tenant
rules:
  - apiGroups: [tenancy.kcp.io]
    resources: [workspacetypes]
    resourceNames: [tenant]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: use-tenant
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: use-tenant
subjects:
  # Every cluster of a fleet. On kcp, name the users who may make such workspaces.
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: wildgate:workspaces
---
apiVersion: tenancy.kcp.io/v1alpha1
kind: WorkspaceType
metadata:
  name: tenant
spec:
  initializer: true
  terminator: true
  # Only kcp reads this. Its organization workspaces take no children of any other descent.
  extend:
    with:
      - name: universal
        path: root
