# For any member.
apiVersion: spaces.wildgate.dev/v1alpha1
kind: SpaceRequest
metadata:
  name: demo
  namespace: default
spec:
  tierName: base
