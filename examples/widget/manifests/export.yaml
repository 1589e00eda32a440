# For home: the Widget API, its export, and the right to bind it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bind-widgets
rules:
  - apiGroups: [apis.kcp.io]
    resources: [apiexports]
    resourceNames: [widgets]
    verbs: [bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bind-widgets
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: bind-widgets
subjects:
  # Every cluster of a fleet. On kcp, name the users who may bind.
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: wildgate:workspaces
---
apiVersion: apis.kcp.io/v1alpha1
kind: APIResourceSchema
metadata:
  name: v1.widgets.example.wildgate.dev
spec:
  group: example.wildgate.dev
  scope: Namespaced
  names:
    kind: Widget
    listKind: WidgetList
    plural: widgets
    singular: widget
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Colour
          type: string
          jsonPath: .spec.colour
        - name: Painted
          type: string
          jsonPath: .status.painted
      schema:
        description: A thing with a colour, which the example controller copies into a ConfigMap.
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [colour]
            properties:
              colour:
                description: The colour that is wanted.
                type: string
          status:
            type: object
            properties:
              painted:
                description: The colour that the ConfigMap holds.
                type: string
---
apiVersion: apis.kcp.io/v1alpha2
kind: APIExport
metadata:
  name: widgets
spec:
  resources:
    - group: example.wildgate.dev
      name: widgets
      schema: v1.widgets.example.wildgate.dev
      storage:
        crd: {}
  permissionClaims:
    - resource: configmaps
      verbs: ["*"]
