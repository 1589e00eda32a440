- path: /apis/apis.kcp.io/v1alpha1/apiresourceschemas
  object:
    apiVersion: apis.kcp.io/v1alpha1
    kind: APIResourceSchema
    metadata:
      name: v1.widgets.example.wildgate.dev
      uid: dd12464d-f474-4852-9a06-2b6588bee6cf
    spec:
      conversion:
        strategy: None
      group: example.wildgate.dev
      names:
        kind: Widget
        listKind: WidgetList
        plural: widgets
        singular: widget
      scope: Namespaced
      versions:
        - name: v1
          schema:
            properties:
              spec:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              status:
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
          served: true
          storage: true
          subresources:
            status: {}
- path: /apis/apis.kcp.io/v1alpha2/apiexports
  object:
    apiVersion: apis.kcp.io/v1alpha2
    kind: APIExport
    metadata:
      name: widgets
      uid: 57e76797-b010-4718-99c2-4211919cc505
    spec:
      permissionClaims:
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
      resources:
        - group: example.wildgate.dev
          name: widgets
          schema: v1.widgets.example.wildgate.dev
          storage:
            crd: {}
    status:
      conditions:
        - lastTransitionTime: 2026-12-29T03:28:35Z
          status: "True"
          type: Ready
        - lastTransitionTime: 2026-12-29T03:28:35Z
          status: "True"
          type: IdentityValid
      identityHash: 12ad2c3e7680a4fb765efb0fd2765a395c5938912f956ce03d580cd2399d53a0
- path: /apis/apis.kcp.io/v1alpha1/apiexportendpointslices
  object:
    apiVersion: apis.kcp.io/v1alpha1
    kind: APIExportEndpointSlice
    metadata:
      name: widgets
      uid: b8cbee86-a9ec-441b-8067-765d06ee9839
      ownerReferences:
        - apiVersion: apis.kcp.io/v1alpha2
          controller: true
          kind: APIExport
          name: widgets
          uid: 57e76797-b010-4718-99c2-4211919cc505
    spec:
      export:
        name: widgets
    status:
      conditions:
        - lastTransitionTime: 2026-12-29T03:28:35Z
          status: "True"
          type: APIExportValid
        - lastTransitionTime: 2026-12-29T03:28:35Z
          status: "True"
          type: EndpointURLsReady
      endpoints:
        - url: https://gateway.example:8443/services/apiexport/home/widgets
- path: /apis/tenancy.kcp.io/v1alpha1/workspacetypes
  object:
    apiVersion: tenancy.kcp.io/v1alpha1
    kind: WorkspaceType
    metadata:
      name: bound
      uid: 78eb45d4-35f2-42d6-a896-c47608c2ac93
    spec:
      defaultAPIBindingLifecycle: InitializeOnly
      defaultAPIBindings:
        - export: widgets
          note: any field was stored
          path: home
      initializer: true
      terminator: false
    status:
      conditions:
        - lastTransitionTime: 2026-12-29T03:28:38Z
          status: "True"
          type: Ready
        - lastTransitionTime: 2026-12-29T03:28:38Z
          status: "True"
          type: VirtualWorkspaceURLsReady
      virtualWorkspaces:
        - type: initializing
          url: https://gateway.example:8443/services/initializingworkspaces/home:bound
        - type: terminating
          url: https://gateway.example:8443/services/terminatingworkspaces/home:bound
- path: /apis/tenancy.kcp.io/v1alpha1/workspacetypes
  object:
    apiVersion: tenancy.kcp.io/v1alpha1
    kind: WorkspaceType
    metadata:
      name: tenant
      uid: 35fd1fe2-5157-4a2f-9cce-666f80bd2f57
    spec:
      initializer: true
      initializerPermissions:
        - apiGroups:
            - ""
          resources:
            - configmaps
          verbs:
            - "*"
      terminator: true
    status:
      conditions:
        - lastTransitionTime: 2026-12-29T03:28:38Z
          status: "True"
          type: Ready
        - lastTransitionTime: 2026-12-29T03:28:38Z
          status: "True"
          type: VirtualWorkspaceURLsReady
      virtualWorkspaces:
        - type: initializing
          url: https://gateway.example:8443/services/initializingworkspaces/home:tenant
        - type: terminating
          url: https://gateway.example:8443/services/terminatingworkspaces/home:tenant
