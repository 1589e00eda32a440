# For home on kcp: a new workspace of the type.
apiVersion: tenancy.kcp.io/v1alpha1
kind: Workspace
metadata:
  name: demo
spec:
  type:
    name: tenant
    path: root:home # Home's path.
