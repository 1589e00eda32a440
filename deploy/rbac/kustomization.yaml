# A fleet's root virtual workspace, with gateway tokens. Add what else you use; docs/security.md has the table.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - account.yaml
  - controllers.yaml
  - content.yaml
