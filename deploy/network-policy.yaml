apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: wildgate
  namespace: wildgate
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: wildgate }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: { wildgate.dev/client: "true" }
      ports:
        - { port: https, protocol: TCP }
  egress:
    - ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
    # API servers and OIDC issuers. Add the ports of yours, and narrow this to their addresses with `to`.
    - ports:
        - { port: 443, protocol: TCP }
        - { port: 6443, protocol: TCP }
