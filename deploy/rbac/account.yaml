# The account that the other files give rights to. On a fleet: in every cluster. On kcp: in home.
apiVersion: v1
kind: Namespace
metadata:
  name: wildgate
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: wildgate
  namespace: wildgate
