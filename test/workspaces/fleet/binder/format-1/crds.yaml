- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: apibindings.apis.kcp.io
    labels:
      wildgate.dev/crd: fleet
    annotations:
      wildgate.dev/format-version: "1"
  spec:
    group: apis.kcp.io
    names:
      plural: apibindings
      singular: apibinding
      kind: APIBinding
      listKind: APIBindingList
      categories:
        - kcp
    scope: Cluster
    versions:
      - name: v1alpha2
        served: true
        storage: true
        schema:
          openAPIV3Schema:
            description: Brings an export's resources into this cluster. Deleting it deletes them, with all their objects.
            type: object
            required:
              - spec
            properties:
              spec:
                description: What to bind, and what its provider may reach.
                type: object
                required:
                  - reference
                properties:
                  permissionClaims:
                    description: The answers to the export's claims.
                    type: array
                    items:
                      description: One answer.
                      type: object
                      required:
                        - resource
                        - verbs
                        - selector
                        - state
                      properties:
                        defaultSelector:
                          description: Accepted as on kcp, and without effect on a fleet.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        group:
                          description: The resource's API group. Empty is the core group.
                          type: string
                          default: ""
                        identityHash:
                          description: Accepted as on kcp, and without effect on a fleet.
                          type: string
                          default: ""
                        resource:
                          description: The resource's plural name.
                          type: string
                          pattern: ^[a-z][-a-z0-9]*[a-z0-9]$
                        selector:
                          description: Which objects the claim covers.
                          type: object
                          properties:
                            matchAll:
                              description: Every object.
                              type: boolean
                            matchExpressions:
                              description: Objects whose labels pass all of these tests.
                              type: array
                              items:
                                description: A test of one label, as in any Kubernetes label selector.
                                type: object
                                required:
                                  - key
                                  - operator
                                properties:
                                  key:
                                    description: The label's name.
                                    type: string
                                  operator:
                                    description: How to test it.
                                    type: string
                                    enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                  values:
                                    description: The values, for In and NotIn.
                                    type: array
                                    items:
                                      type: string
                            matchLabels:
                              description: Objects with all of these labels.
                              type: object
                              additionalProperties:
                                type: string
                        state:
                          description: The decision.
                          type: string
                          enum:
                            - Accepted
                            - Rejected
                        verbs:
                          description: The verbs, or * for all.
                          type: array
                          minItems: 1
                          items:
                            type: string
                    x-kubernetes-list-map-keys:
                      - group
                      - resource
                      - identityHash
                    x-kubernetes-list-type: map
                  reference:
                    description: What to bind. It cannot change.
                    type: object
                    required:
                      - export
                    properties:
                      export:
                        description: An APIExport.
                        type: object
                        required:
                          - name
                        properties:
                          name:
                            description: The export's name.
                            type: string
                          path:
                            description: The id of the export's cluster. Empty means this one.
                            type: string
                    x-kubernetes-validations:
                      - rule: self == oldSelf
                        message: the reference cannot change; create another APIBinding
              status:
                description: What the binder found.
                type: object
                properties:
                  apiExportClusterName:
                    description: The id of the export's cluster.
                    type: string
                  appliedPermissionClaims:
                    description: The claims that are both asked for and accepted.
                    type: array
                    items:
                      description: One claim.
                      type: object
                      properties:
                        defaultSelector:
                          description: Accepted as on kcp, and without effect on a fleet.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        group:
                          description: The resource's API group. Empty is the core group.
                          type: string
                          default: ""
                        identityHash:
                          description: Accepted as on kcp, and without effect on a fleet.
                          type: string
                          default: ""
                        resource:
                          description: The resource's plural name.
                          type: string
                          pattern: ^[a-z][-a-z0-9]*[a-z0-9]$
                        selector:
                          description: Which objects the claim covers.
                          type: object
                          properties:
                            matchAll:
                              description: Every object.
                              type: boolean
                            matchExpressions:
                              description: Objects whose labels pass all of these tests.
                              type: array
                              items:
                                description: A test of one label, as in any Kubernetes label selector.
                                type: object
                                required:
                                  - key
                                  - operator
                                properties:
                                  key:
                                    description: The label's name.
                                    type: string
                                  operator:
                                    description: How to test it.
                                    type: string
                                    enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                  values:
                                    description: The values, for In and NotIn.
                                    type: array
                                    items:
                                      type: string
                            matchLabels:
                              description: Objects with all of these labels.
                              type: object
                              additionalProperties:
                                type: string
                        verbs:
                          description: The verbs, or * for all.
                          type: array
                          minItems: 1
                          items:
                            type: string
                  boundResources:
                    description: The resources that this binding serves.
                    type: array
                    items:
                      description: One resource.
                      type: object
                      properties:
                        group:
                          description: Its API group.
                          type: string
                        resource:
                          description: Its plural name.
                          type: string
                        schema:
                          description: The APIResourceSchema that its CRD was made from.
                          type: object
                          properties:
                            UID:
                              description: The schema's UID.
                              type: string
                            identityHash:
                              description: The export's identity.
                              type: string
                            name:
                              description: The schema's name.
                              type: string
                        storageVersions:
                          description: Every version that objects have been stored in.
                          type: array
                          items:
                            type: string
                  conditions:
                    description: What holds, and otherwise the cause and the fix.
                    type: array
                    items:
                      description: One observation.
                      type: object
                      required:
                        - type
                        - status
                      properties:
                        lastTransitionTime:
                          description: When the status last changed.
                          type: string
                          format: date-time
                        message:
                          description: The cause and the fix.
                          type: string
                        reason:
                          description: The cause, in one word.
                          type: string
                        severity:
                          description: How much a False matters.
                          type: string
                        status:
                          description: True, False or Unknown.
                          type: string
                        type:
                          description: What was observed.
                          type: string
                  exportPermissionClaims:
                    description: What the export asks for.
                    type: array
                    items:
                      description: A request for access to a tenant's resource.
                      type: object
                      required:
                        - resource
                        - verbs
                      properties:
                        defaultSelector:
                          description: Accepted as on kcp, and without effect on a fleet.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        group:
                          description: The resource's API group. Empty is the core group.
                          type: string
                          default: ""
                        identityHash:
                          description: Accepted as on kcp, and without effect on a fleet.
                          type: string
                          default: ""
                        resource:
                          description: The resource's plural name.
                          type: string
                          pattern: ^[a-z][-a-z0-9]*[a-z0-9]$
                        verbs:
                          description: The verbs, or * for all.
                          type: array
                          minItems: 1
                          items:
                            type: string
                  phase:
                    description: Binding, then Bound once all of the export's resources have been served.
                    type: string
        subresources:
          status: {}
        additionalPrinterColumns:
          - name: Export
            type: string
            jsonPath: .spec.reference.export.name
          - name: From
            type: string
            jsonPath: .spec.reference.export.path
          - name: Phase
            type: string
            jsonPath: .status.phase
          - name: Ready
            type: string
            jsonPath: .status.conditions[?(@.type=="Ready")].status
          - name: Reason
            type: string
            jsonPath: .status.conditions[?(@.type=="Ready")].reason
          - name: Age
            type: date
            jsonPath: .metadata.creationTimestamp
    conversion:
      strategy: None
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: apiexportendpointslices.apis.kcp.io
    labels:
      wildgate.dev/crd: fleet
    annotations:
      wildgate.dev/format-version: "1"
  spec:
    group: apis.kcp.io
    names:
      plural: apiexportendpointslices
      singular: apiexportendpointslice
      kind: APIExportEndpointSlice
      listKind: APIExportEndpointSliceList
      categories:
        - kcp
    scope: Cluster
    versions:
      - name: v1alpha1
        served: true
        storage: true
        schema:
          openAPIV3Schema:
            description: Tells a provider's controller the URL of an export. Each export gets one of its own name.
            type: object
            required:
              - spec
            properties:
              spec:
                description: Whose URL to tell.
                type: object
                required:
                  - export
                properties:
                  export:
                    description: An APIExport.
                    type: object
                    required:
                      - name
                    properties:
                      name:
                        description: The export's name.
                        type: string
                      path:
                        description: The id of the export's cluster. Empty means this one.
                        type: string
                    x-kubernetes-validations:
                      - rule: self == oldSelf
                        message: the export cannot change; create another slice
                  partition:
                    description: Accepted as on kcp, and without effect on a fleet.
                    type: string
              status:
                description: What the binder found.
                type: object
                properties:
                  conditions:
                    description: What holds, and otherwise the cause and the fix.
                    type: array
                    items:
                      description: One observation.
                      type: object
                      required:
                        - type
                        - status
                      properties:
                        lastTransitionTime:
                          description: When the status last changed.
                          type: string
                          format: date-time
                        message:
                          description: The cause and the fix.
                          type: string
                        reason:
                          description: The cause, in one word.
                          type: string
                        severity:
                          description: How much a False matters.
                          type: string
                        status:
                          description: True, False or Unknown.
                          type: string
                        type:
                          description: What was observed.
                          type: string
                  endpoints:
                    description: The export's virtual workspace.
                    type: array
                    items:
                      description: One endpoint.
                      type: object
                      properties:
                        url:
                          description: Its URL.
                          type: string
        subresources:
          status: {}
        additionalPrinterColumns:
          - name: Export
            type: string
            jsonPath: .spec.export.name
          - name: URL
            type: string
            jsonPath: .status.endpoints[0].url
          - name: Age
            type: date
            jsonPath: .metadata.creationTimestamp
    conversion:
      strategy: None
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: apiexports.apis.kcp.io
    labels:
      wildgate.dev/crd: fleet
    annotations:
      wildgate.dev/format-version: "1"
  spec:
    group: apis.kcp.io
    names:
      plural: apiexports
      singular: apiexport
      kind: APIExport
      listKind: APIExportList
      categories:
        - kcp
    scope: Cluster
    versions:
      - name: v1alpha2
        served: true
        storage: true
        schema:
          openAPIV3Schema:
            description: An API that clusters may bind, if they have the verb bind on this object.
            type: object
            properties:
              spec:
                description: What is offered, and what is asked in return.
                type: object
                properties:
                  identity:
                    description: Accepted as on kcp, and without effect on a fleet.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  maximalPermissionPolicy:
                    description: Accepted as on kcp, and without effect on a fleet.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  permissionClaims:
                    description: What else the provider asks to reach.
                    type: array
                    items:
                      description: A request for access to a tenant's resource.
                      type: object
                      required:
                        - resource
                        - verbs
                      properties:
                        defaultSelector:
                          description: Accepted as on kcp, and without effect on a fleet.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        group:
                          description: The resource's API group. Empty is the core group.
                          type: string
                          default: ""
                        identityHash:
                          description: Accepted as on kcp, and without effect on a fleet.
                          type: string
                          default: ""
                        resource:
                          description: The resource's plural name.
                          type: string
                          pattern: ^[a-z][-a-z0-9]*[a-z0-9]$
                        verbs:
                          description: The verbs, or * for all.
                          type: array
                          minItems: 1
                          items:
                            type: string
                    x-kubernetes-list-map-keys:
                      - group
                      - resource
                    x-kubernetes-list-type: map
                  resources:
                    description: The resources that tenants get.
                    type: array
                    maxItems: 1000
                    items:
                      description: One resource.
                      type: object
                      required:
                        - group
                        - name
                        - schema
                      properties:
                        group:
                          description: Its API group.
                          type: string
                        name:
                          description: Its plural name.
                          type: string
                        schema:
                          description: The APIResourceSchema in this cluster that defines it.
                          type: string
                        storage:
                          description: Where its objects are kept.
                          type: object
                          default:
                            crd: {}
                          properties:
                            crd:
                              description: In each tenant's cluster.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            virtual:
                              description: Not supported on a fleet.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                            - rule: "!has(self.virtual)"
                              message: a fleet supports only crd storage
                    x-kubernetes-list-map-keys:
                      - name
                      - group
                    x-kubernetes-list-type: map
              status:
                description: What the binder found.
                type: object
                properties:
                  conditions:
                    description: What holds, and otherwise the cause and the fix.
                    type: array
                    items:
                      description: One observation.
                      type: object
                      required:
                        - type
                        - status
                      properties:
                        lastTransitionTime:
                          description: When the status last changed.
                          type: string
                          format: date-time
                        message:
                          description: The cause and the fix.
                          type: string
                        reason:
                          description: The cause, in one word.
                          type: string
                        severity:
                          description: How much a False matters.
                          type: string
                        status:
                          description: True, False or Unknown.
                          type: string
                        type:
                          description: What was observed.
                          type: string
                  identityHash:
                    description: Tells this export from every other in the fleet. It is no secret.
                    type: string
        subresources:
          status: {}
        additionalPrinterColumns:
          - name: Ready
            type: string
            jsonPath: .status.conditions[?(@.type=="Ready")].status
          - name: Reason
            type: string
            jsonPath: .status.conditions[?(@.type=="Ready")].reason
          - name: Age
            type: date
            jsonPath: .metadata.creationTimestamp
    conversion:
      strategy: None
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: apiresourceschemas.apis.kcp.io
    labels:
      wildgate.dev/crd: fleet
    annotations:
      wildgate.dev/format-version: "1"
  spec:
    group: apis.kcp.io
    names:
      plural: apiresourceschemas
      singular: apiresourceschema
      kind: APIResourceSchema
      listKind: APIResourceSchemaList
      categories:
        - kcp
    scope: Cluster
    versions:
      - name: v1alpha1
        served: true
        storage: true
        schema:
          openAPIV3Schema:
            description: One revision of a resource that an APIExport can offer. Each tenant gets it as a CRD.
            type: object
            required:
              - spec
            properties:
              spec:
                description: The resource. It cannot change.
                type: object
                required:
                  - group
                  - names
                  - scope
                  - versions
                properties:
                  conversion:
                    description: How objects are converted between versions.
                    type: object
                    required:
                      - strategy
                    properties:
                      strategy:
                        description: None changes only apiVersion.
                        type: string
                        enum:
                          - None
                          - Webhook
                      webhook:
                        description: What each tenant's API server calls to convert.
                        type: object
                        properties:
                          clientConfig:
                            description: Where the webhook is.
                            type: object
                            properties:
                              caBundle:
                                description: The CA of its certificate.
                                type: string
                                format: byte
                              url:
                                description: Its HTTPS URL.
                                type: string
                          conversionReviewVersions:
                            description: The versions of ConversionReview that it takes.
                            type: array
                            items:
                              type: string
                  group:
                    description: Its API group.
                    type: string
                  nameValidation:
                    description: Accepted as on kcp, and without effect on a fleet.
                    type: string
                  names:
                    description: Its names, as in a CRD.
                    type: object
                    required:
                      - plural
                      - kind
                    properties:
                      categories:
                        description: Groups of resources that it belongs to, such as all.
                        type: array
                        items:
                          type: string
                      kind:
                        description: The kind of one.
                        type: string
                      listKind:
                        description: The kind of a list.
                        type: string
                      plural:
                        description: The name in URLs.
                        type: string
                      shortNames:
                        description: Abbreviations for kubectl.
                        type: array
                        items:
                          type: string
                      singular:
                        description: The name of one, in lower case.
                        type: string
                  scope:
                    description: Whether its objects live in namespaces.
                    type: string
                    enum:
                      - Cluster
                      - Namespaced
                  versions:
                    description: Its versions.
                    type: array
                    minItems: 1
                    items:
                      description: One version, as in a CRD.
                      type: object
                      required:
                        - name
                        - storage
                        - schema
                      properties:
                        additionalPrinterColumns:
                          description: The columns of kubectl get.
                          type: array
                          items:
                            description: One column, as in a CRD.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        deprecated:
                          description: Whether its clients get a warning.
                          type: boolean
                        deprecationWarning:
                          description: The text of that warning.
                          type: string
                        name:
                          description: Such as v1 or v1beta2.
                          type: string
                          pattern: ^v[1-9][0-9]*([a-z]+[1-9][0-9]*)?$
                        schema:
                          description: What a CRD has in schema.openAPIV3Schema.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        served:
                          description: Whether clients can use it.
                          type: boolean
                          default: true
                        storage:
                          description: Whether objects are stored in it. True for exactly one version.
                          type: boolean
                        subresources:
                          description: status and scale, as in a CRD.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                  - rule: self == oldSelf
                    message: a schema cannot change; create another and name that one in the APIExport
        additionalPrinterColumns:
          - name: Group
            type: string
            jsonPath: .spec.group
          - name: Kind
            type: string
            jsonPath: .spec.names.kind
          - name: Scope
            type: string
            jsonPath: .spec.scope
          - name: Age
            type: date
            jsonPath: .metadata.creationTimestamp
    conversion:
      strategy: None
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: logicalclusters.core.kcp.io
    labels:
      wildgate.dev/crd: fleet
    annotations:
      wildgate.dev/format-version: "1"
  spec:
    group: core.kcp.io
    names:
      plural: logicalclusters
      singular: logicalcluster
      kind: LogicalCluster
      listKind: LogicalClusterList
      categories:
        - kcp
    scope: Cluster
    versions:
      - name: v1alpha1
        served: true
        storage: true
        schema:
          openAPIV3Schema:
            description: This cluster's lifecycle. Deleting it runs the terminators, and deletes nothing else.
            type: object
            properties:
              spec:
                description: Whom the cluster waits for. It cannot change.
                type: object
                default: {}
                properties:
                  createdBy:
                    description: Accepted as on kcp, and without effect on a fleet.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  directlyDeletable:
                    description: Accepted as on kcp, and without effect on a fleet.
                    type: boolean
                  initializers:
                    description: The types whose initializers must finish before the cluster is Ready.
                    type: array
                    maxItems: 64
                    items:
                      description: A WorkspaceType, as <cluster id>:<name>.
                      type: string
                      maxLength: 512
                      pattern: ^[a-z0-9][-a-z0-9:]*:[a-z0-9][-a-z0-9.]*$
                  owner:
                    description: Accepted as on kcp, and without effect on a fleet.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  terminators:
                    description: The types whose terminators must finish before this object goes.
                    type: array
                    maxItems: 64
                    items:
                      description: A WorkspaceType, as <cluster id>:<name>.
                      type: string
                      maxLength: 512
                      pattern: ^[a-z0-9][-a-z0-9:]*:[a-z0-9][-a-z0-9.]*$
                x-kubernetes-validations:
                  - rule: self == oldSelf
                    message: the spec is read only once; delete the LogicalCluster and create it again
              status:
                description: How far the cluster has come.
                type: object
                properties:
                  URL:
                    description: The cluster, through the gateway.
                    type: string
                  conditions:
                    description: What holds, and otherwise the cause and the fix.
                    type: array
                    items:
                      description: One observation.
                      type: object
                      required:
                        - type
                        - status
                      properties:
                        lastTransitionTime:
                          description: When the status last changed.
                          type: string
                          format: date-time
                        message:
                          description: The cause and the fix.
                          type: string
                        reason:
                          description: The cause, in one word.
                          type: string
                        severity:
                          description: How much a False matters.
                          type: string
                        status:
                          description: True, False or Unknown.
                          type: string
                        type:
                          description: What was observed.
                          type: string
                  initializers:
                    description: Those that have not finished. Each removes its own name.
                    type: array
                    items:
                      type: string
                  phase:
                    description: Initializing, Ready or Terminating.
                    type: string
                  terminators:
                    description: Those that have not finished. Each removes its own name.
                    type: array
                    items:
                      type: string
            x-kubernetes-validations:
              - rule: self.metadata.name == 'cluster'
                message: a LogicalCluster must be named cluster
        subresources:
          status: {}
        additionalPrinterColumns:
          - name: Phase
            type: string
            jsonPath: .status.phase
          - name: Initializers
            type: string
            jsonPath: .status.initializers
          - name: Terminators
            type: string
            jsonPath: .status.terminators
          - name: Age
            type: date
            jsonPath: .metadata.creationTimestamp
    conversion:
      strategy: None
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: workspacetypes.tenancy.kcp.io
    labels:
      wildgate.dev/crd: fleet
    annotations:
      wildgate.dev/format-version: "1"
  spec:
    group: tenancy.kcp.io
    names:
      plural: workspacetypes
      singular: workspacetype
      kind: WorkspaceType
      listKind: WorkspaceTypeList
      categories:
        - kcp
    scope: Cluster
    versions:
      - name: v1alpha1
        served: true
        storage: true
        schema:
          openAPIV3Schema:
            description: An initializer or a terminator that clusters may ask for, if they have the verb use on this object.
            type: object
            properties:
              spec:
                description: What the type does.
                type: object
                properties:
                  additionalWorkspaceLabels:
                    description: Accepted as on kcp, and without effect on a fleet.
                    type: object
                    additionalProperties:
                      type: string
                  authenticationConfigurations:
                    description: Accepted as on kcp, and without effect on a fleet.
                    type: array
                    items:
                      description: Accepted as on kcp, and without effect on a fleet.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  defaultAPIBindingLifecycle:
                    description: Accepted as on kcp, and without effect on a fleet.
                    type: string
                  defaultAPIBindings:
                    description: Accepted as on kcp, and without effect on a fleet.
                    type: array
                    items:
                      description: Accepted as on kcp, and without effect on a fleet.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  defaultChildWorkspaceType:
                    description: Accepted as on kcp, and without effect on a fleet.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  extend:
                    description: Accepted as on kcp, and without effect on a fleet.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  initializer:
                    description: Whether a controller prepares clusters of this type.
                    type: boolean
                  initializerPermissions:
                    description: What the initializer may do in a cluster. Empty means everything.
                    type: array
                    items:
                      description: A rule, as in a ClusterRole.
                      type: object
                      required:
                        - verbs
                      properties:
                        apiGroups:
                          description: The API groups.
                          type: array
                          items:
                            type: string
                        nonResourceURLs:
                          description: Accepted as on kcp, and without effect on a fleet.
                          type: array
                          items:
                            type: string
                        resourceNames:
                          description: The names. Empty means all.
                          type: array
                          items:
                            type: string
                        resources:
                          description: The resources.
                          type: array
                          items:
                            type: string
                        verbs:
                          description: The verbs.
                          type: array
                          items:
                            type: string
                  limitAllowedChildren:
                    description: Accepted as on kcp, and without effect on a fleet.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  limitAllowedParents:
                    description: Accepted as on kcp, and without effect on a fleet.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  terminator:
                    description: Whether a controller cleans up after them.
                    type: boolean
                  terminatorPermissions:
                    description: What the terminator may do in a cluster. Empty means everything.
                    type: array
                    items:
                      description: A rule, as in a ClusterRole.
                      type: object
                      required:
                        - verbs
                      properties:
                        apiGroups:
                          description: The API groups.
                          type: array
                          items:
                            type: string
                        nonResourceURLs:
                          description: Accepted as on kcp, and without effect on a fleet.
                          type: array
                          items:
                            type: string
                        resourceNames:
                          description: The names. Empty means all.
                          type: array
                          items:
                            type: string
                        resources:
                          description: The resources.
                          type: array
                          items:
                            type: string
                        verbs:
                          description: The verbs.
                          type: array
                          items:
                            type: string
              status:
                description: What the binder found.
                type: object
                properties:
                  conditions:
                    description: What holds, and otherwise the cause and the fix.
                    type: array
                    items:
                      description: One observation.
                      type: object
                      required:
                        - type
                        - status
                      properties:
                        lastTransitionTime:
                          description: When the status last changed.
                          type: string
                          format: date-time
                        message:
                          description: The cause and the fix.
                          type: string
                        reason:
                          description: The cause, in one word.
                          type: string
                        severity:
                          description: How much a False matters.
                          type: string
                        status:
                          description: True, False or Unknown.
                          type: string
                        type:
                          description: What was observed.
                          type: string
                  virtualWorkspaces:
                    description: Where the type's controllers connect.
                    type: array
                    items:
                      description: One endpoint.
                      type: object
                      properties:
                        type:
                          description: initializing or terminating.
                          type: string
                        url:
                          description: Its URL.
                          type: string
        subresources:
          status: {}
        additionalPrinterColumns:
          - name: Initializer
            type: string
            jsonPath: .spec.initializer
          - name: Terminator
            type: string
            jsonPath: .spec.terminator
          - name: Ready
            type: string
            jsonPath: .status.conditions[?(@.type=="Ready")].status
          - name: Reason
            type: string
            jsonPath: .status.conditions[?(@.type=="Ready")].reason
          - name: Age
            type: date
            jsonPath: .metadata.creationTimestamp
    conversion:
      strategy: None
