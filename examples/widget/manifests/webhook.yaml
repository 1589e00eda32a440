# For home: the Widget webhook. The label has the gateway relay it for every tenant of the export.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: widgets
  labels:
    wildgate.dev/export: widgets
webhooks:
  - name: palette.example.wildgate.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      url: https://127.0.0.1:9443 # Add the caBundle of its certificate.
    matchConditions:
      # Only the gateway's copies call the webhook.
      - name: wildgate.dev/relay-only
        expression: "false"
    rules:
      - apiGroups: [example.wildgate.dev]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [widgets]
