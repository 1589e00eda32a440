# For OIDC, client certificates and --as, in each workspace that such callers reach with their own RBAC.
# Whoever may be anyone is an administrator. Where the callers are known, list them under resourceNames.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wildgate-impersonation
rules:
  - apiGroups: [""]
    resources: [users, groups, serviceaccounts]
    verbs: [impersonate]
  # The UID and each extra of a service account. RBAC has no wildcard for userextras/<key> alone.
  - apiGroups: [authentication.k8s.io]
    resources: ["*"]
    verbs: [impersonate]
  # On kcp, an export's endpoint asks for this in place of the rules above.
  - apiGroups: [apis.kcp.io]
    resources: [apiexports/content]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wildgate-impersonation
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wildgate-impersonation }
subjects:
  - { kind: ServiceAccount, namespace: wildgate, name: wildgate }
