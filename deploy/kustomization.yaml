# Two replicas in the namespace wildgate. They start once the Secret wildgate-keys exists: see docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac
  - deployment.yaml
  - service.yaml
  - scaling.yaml
  - network-policy.yaml
configMapGenerator:
  - name: wildgate-config
    namespace: wildgate
    files: [wildgate.yaml, home.kubeconfig]
images:
  # No image is published. Build the Dockerfile, push it, and name it here.
  - name: wildgate
    newName: registry.example/wildgate
    newTag: 0.1.0
