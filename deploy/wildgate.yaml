# yaml-language-server: $schema=../config.schema.json
# The first file is the optional Secret wildgate-upstream. Its contexts join, and its current context wins.
kubeconfig: /etc/wildgate/upstream/kubeconfig:home.kubeconfig
keysFile: /etc/wildgate/keys/keys.json
externalUrl: https://wildgate.wildgate.svc
# Turn this on together with rbac/upstream-tokens.yaml and rbac/impersonation.yaml.
upstreamTokens: false
