# For a cluster of a fleet: makes it a workspace of the type.
apiVersion: core.kcp.io/v1alpha1
kind: LogicalCluster
metadata:
  name: cluster
spec:
  initializers: ["home:tenant"]
  terminators: ["home:tenant"]
