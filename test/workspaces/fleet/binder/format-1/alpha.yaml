- path: /apis/apis.kcp.io/v1alpha2/apibindings
  object:
    apiVersion: apis.kcp.io/v1alpha2
    kind: APIBinding
    metadata:
      name: widgets
      uid: 7cef04a8-64b5-410a-9b17-3d0b5caf9ca8
      finalizers:
        - wildgate.dev/bound-resources
    spec:
      permissionClaims:
        - group: ""
          identityHash: ""
          resource: configmaps
          selector:
            matchExpressions:
              - key: c
                operator: NotIn
                values:
                  - d
            matchLabels:
              a: b
          state: Accepted
          verbs:
            - "*"
        - group: ""
          identityHash: ""
          resource: secrets
          selector:
            matchAll: true
          state: Accepted
          verbs:
            - get
        - group: apps
          identityHash: ""
          resource: deployments
          selector:
            matchAll: true
          state: Rejected
          verbs:
            - "*"
      reference:
        export:
          name: widgets
          path: home
    status:
      apiExportClusterName: home
      appliedPermissionClaims:
        - group: ""
          identityHash: ""
          resource: configmaps
          selector:
            matchExpressions:
              - key: c
                operator: NotIn
                values:
                  - d
            matchLabels:
              a: b
          verbs:
            - "*"
        - group: ""
          identityHash: ""
          resource: secrets
          selector:
            matchAll: true
          verbs:
            - get
      boundResources:
        - group: example.wildgate.dev
          resource: widgets
          schema:
            UID: dd12464d-f474-4852-9a06-2b6588bee6cf
            identityHash: 12ad2c3e7680a4fb765efb0fd2765a395c5938912f956ce03d580cd2399d53a0
            name: v1.widgets.example.wildgate.dev
          storageVersions:
            - v1
      conditions:
        - lastTransitionTime: 2026-12-29T03:28:35Z
          status: "True"
          type: Ready
        - lastTransitionTime: 2026-12-29T03:28:35Z
          status: "True"
          type: APIExportValid
        - lastTransitionTime: 2026-12-29T03:28:35Z
          status: "True"
          type: InitialBindingCompleted
        - lastTransitionTime: 2026-12-29T03:28:35Z
          status: "True"
          type: BindingUpToDate
        - lastTransitionTime: 2026-12-29T03:28:35Z
          status: "True"
          type: PermissionClaimsValid
        - lastTransitionTime: 2026-12-29T03:28:35Z
          status: "True"
          type: PermissionClaimsApplied
      exportPermissionClaims:
        - group: ""
          identityHash: ""
          resource: configmaps
          verbs:
            - "*"
        - group: ""
          identityHash: ""
          resource: secrets
          verbs:
            - get
            - list
        - group: apps
          identityHash: ""
          resource: deployments
          verbs:
            - "*"
      phase: Bound
- path: /apis/core.kcp.io/v1alpha1/logicalclusters
  object:
    apiVersion: core.kcp.io/v1alpha1
    kind: LogicalCluster
    metadata:
      name: cluster
      uid: dd83752d-ec4c-41c9-a197-55fe08eacba0
      finalizers:
        - wildgate.dev/terminators
    spec:
      initializers:
        - home:tenant
      terminators:
        - home:tenant
    status:
      URL: https://gateway.example:8443/clusters/alpha
      conditions:
        - lastTransitionTime: 2026-12-29T03:28:38Z
          status: "True"
          type: InitializersValid
        - lastTransitionTime: 2026-12-29T03:28:38Z
          status: "True"
          type: TerminatorsValid
      initializers:
        - home:tenant
      phase: Initializing
      terminators:
        - home:tenant
- path: /apis/apiextensions.k8s.io/v1/customresourcedefinitions
  object:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: widgets.example.wildgate.dev
      labels:
        wildgate.dev/crd: binding
      annotations:
        wildgate.dev/binding: widgets
        wildgate.dev/export: home:widgets
        wildgate.dev/schema: v1.widgets.example.wildgate.dev
        wildgate.dev/schema-uid: dd12464d-f474-4852-9a06-2b6588bee6cf
    spec:
      group: example.wildgate.dev
      names:
        plural: widgets
        singular: widget
        kind: Widget
        listKind: WidgetList
      scope: Namespaced
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              type: object
              properties:
                spec:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                status:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
          subresources:
            status: {}
      conversion:
        strategy: None
- path: /apis/example.wildgate.dev/v1/namespaces/default/widgets
  object:
    apiVersion: example.wildgate.dev/v1
    kind: Widget
    metadata:
      name: kept
      namespace: default
      uid: e54d5c0d-2d8f-47ae-a81d-3970157e59b7
    spec:
      color: red
