# In each of the webhookWorkspaces: to keep the copies of its webhook configurations that call the gateway.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wildgate-webhooks
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [core.kcp.io]
    resources: [logicalclusters]
    verbs: [get]
  # The Lease, in the namespace "default", chooses the replica that writes.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, update]
    resourceNames: [wildgate-webhooks]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wildgate-webhooks
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wildgate-webhooks }
subjects:
  - { kind: ServiceAccount, namespace: wildgate, name: wildgate }
