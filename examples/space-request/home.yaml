# For home, after crds.yaml.
apiVersion: spaces.wildgate.dev/v1alpha1
kind: Tier
metadata:
  name: base
spec:
  namespaces: [dev]
  serviceAccount: tenant
  tokenLifetimeSeconds: 86400
  rules:
    - apiGroups: [""]
      resources: [configmaps, secrets]
      verbs: [get, list, watch, create, update, patch, delete, deletecollection]
