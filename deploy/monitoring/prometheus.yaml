# What to add to Prometheus' configuration. See "Alerts and a dashboard" in docs/deploying.md.
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: wildgate
    scheme: https
    authorization: { credentials_file: /etc/prometheus/wildgate/token }
    # Each replica is scraped at its Pod's address, and has a certificate for the Service's name.
    tls_config: { ca_file: /etc/prometheus/wildgate/ca.crt, server_name: wildgate.wildgate.svc }
    kubernetes_sd_configs:
      - role: pod
        namespaces: { names: [wildgate] }
        selectors: [{ role: pod, label: app.kubernetes.io/name=wildgate }]
