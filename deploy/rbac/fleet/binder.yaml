# In every cluster: for --manage-fleet. Only home uses the Lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wildgate-binder
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [apis.kcp.io]
    resources: [apiresourceschemas, apiexports]
    verbs: [list, watch]
  - apiGroups: [apis.kcp.io]
    resources: [apibindings]
    # Only a WorkspaceType's defaultAPIBindings need create.
    verbs: [list, watch, create, patch]
  - apiGroups: [apis.kcp.io]
    resources: [apiexportendpointslices]
    verbs: [list, watch, create, delete]
  - apiGroups: [apis.kcp.io]
    resources: [apiexports/status, apibindings/status, apiexportendpointslices/status]
    verbs: [update]
  - apiGroups: [tenancy.kcp.io]
    resources: [workspacetypes]
    verbs: [list, watch]
  - apiGroups: [tenancy.kcp.io]
    resources: [workspacetypes/status]
    verbs: [update]
  - apiGroups: [core.kcp.io]
    resources: [logicalclusters]
    verbs: [list, watch, patch]
  - apiGroups: [core.kcp.io]
    resources: [logicalclusters/status]
    verbs: [update]
  # Only for exports with webhooks or policies. Where no binding gets any, as in home, list and watch are enough.
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingwebhookconfigurations
      - validatingwebhookconfigurations
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wildgate-binder
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wildgate-binder }
subjects:
  - { kind: ServiceAccount, namespace: wildgate, name: wildgate }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wildgate-binder
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, update]
    resourceNames: [wildgate-binder]
  # Tells whether the cluster runs kube-controller-manager, whose garbage collector finishes an orphaning deletion.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
    resourceNames: [default]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wildgate-binder
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: wildgate-binder }
subjects:
  - { kind: ServiceAccount, namespace: wildgate, name: wildgate }
