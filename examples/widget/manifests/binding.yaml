# For each tenant: takes the Widget API, and lets its controller reach only the ConfigMaps that carry its label.
apiVersion: apis.kcp.io/v1alpha2
kind: APIBinding
metadata:
  name: widgets
spec:
  reference:
    export:
      path: home # On kcp, a workspace path such as root:home.
      name: widgets
  permissionClaims:
    - resource: configmaps
      verbs: ["*"]
      state: Accepted
      selector:
        matchLabels:
          app.kubernetes.io/managed-by: widget-controller
