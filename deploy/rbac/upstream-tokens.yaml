# In the kubeconfig's current context: to accept its tokens. On a fleet they also need impersonation.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wildgate-upstream-tokens
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wildgate-upstream-tokens
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wildgate-upstream-tokens }
subjects:
  - { kind: ServiceAccount, namespace: wildgate, name: wildgate }
