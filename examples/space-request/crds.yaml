# For every cluster. Spaces and Tiers count only in home: the flat view does not show a member's own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: spacerequests.spaces.wildgate.dev
spec:
  group: spaces.wildgate.dev
  scope: Namespaced
  names: { kind: SpaceRequest, plural: spacerequests }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Tier, type: string, jsonPath: .spec.tierName }
        - { name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason' }
        - { name: Cluster, type: string, jsonPath: .status.targetClusterURL }
      schema:
        openAPIV3Schema:
          description: A tenant's request for namespaces, and for a kubeconfig to each.
          type: object
          properties:
            spec:
              type: object
              properties:
                tierName:
                  description: The name of a Tier in home.
                  type: string
                targetClusterRoles:
                  description: Label keys that the member must have. A change can move the Space, without its content.
                  type: array
                  items: { type: string }
            status:
              type: object
              properties:
                targetClusterURL:
                  description: The API server that holds the namespaces.
                  type: string
                namespaceAccess:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        description: The namespace's real name, which the kubeconfig's context selects.
                        type: string
                      secretRef:
                        description: The Secret beside this request that holds the kubeconfig.
                        type: string
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: { type: string }
                      status: { type: string }
                      reason: { type: string }
                      message: { type: string }
                      observedGeneration: { type: integer }
                      lastTransitionTime: { type: string, format: date-time }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: spaces.spaces.wildgate.dev
spec:
  group: spaces.wildgate.dev
  scope: Cluster
  names: { kind: Space, plural: spaces }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: From, type: string, jsonPath: .spec.request.workspace }
        - { name: Tier, type: string, jsonPath: .spec.tierName }
        - { name: Member, type: string, jsonPath: .status.placement.member }
        - { name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason' }
      schema:
        openAPIV3Schema:
          description: The controller's record of one SpaceRequest, and of the namespaces that were made for it.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [request, tierName]
              properties:
                request:
                  type: object
                  required: [workspace, namespace, name, uid]
                  properties:
                    workspace: { type: string }
                    namespace: { type: string }
                    name: { type: string }
                    uid: { type: string }
                parent:
                  description: The Space that provisioned the request's namespace.
                  type: string
                tierName: { type: string }
                targetClusterRoles:
                  type: array
                  default: []
                  items: { type: string }
            status:
              description: The member, the namespaces and the Ready condition. Only the controller writes it.
              type: object
              x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tiers.spaces.wildgate.dev
spec:
  group: spaces.wildgate.dev
  scope: Cluster
  names: { kind: Tier, plural: tiers }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: What a Space is given.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: "!self.metadata.name.contains('--')"
              message: the name must not contain "--", which the flat view reads as the end of a member's id
          properties:
            spec:
              type: object
              required: [namespaces, serviceAccount, rules]
              properties:
                namespaces:
                  description: One namespace is made for each, and named <space>-<this>.
                  type: array
                  minItems: 1
                  x-kubernetes-list-type: set
                  items: { type: string, pattern: "^[a-z][a-z0-9]{0,14}$" }
                serviceAccount:
                  description: The account that is made in each namespace, and that tokens are issued for.
                  type: string
                  minLength: 1
                rules:
                  description: That account's rights in its namespace, as in a Role.
                  type: array
                  items: { type: object, x-kubernetes-preserve-unknown-fields: true }
                tokenLifetimeSeconds:
                  description: A token is replaced halfway through this time.
                  type: integer
                  minimum: 600
                  default: 86400
