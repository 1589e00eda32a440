# A kcp and the gateway in front of it. `docker compose up` leaves .wildgate/compose.kubeconfig on the host.
name: wildgate

services:
  kcp:
    image: ghcr.io/kcp-dev/kcp:v0.32.3
    # On loopback, its certificate and the URLs in its status stay right when the container gets another address.
    command: [start, --root-directory=/.kcp, --bind-address=127.0.0.1, --secure-port=6443]
    # The gateway's port, since it shares this network.
    ports: ["127.0.0.1:8443:8443"]
    volumes: ["kcp:/.kcp"]
    healthcheck:
      test: [CMD, kubectl, --kubeconfig=/.kcp/admin.kubeconfig, get, --raw=/readyz]
      interval: 3s
      start_period: 3m

  gateway:
    build: .
    command: [serve, --kubeconfig=/.kcp/admin.kubeconfig]
    network_mode: service:kcp
    depends_on:
      kcp: { condition: service_healthy, restart: true }
    volumes: ["kcp:/.kcp:ro", "state:/var/lib/wildgate"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 15s

  kubeconfig:
    build: .
    # Root, to hand the file to whoever owns this folder.
    user: "0:0"
    working_dir: /host
    entrypoint: [sh, -ec]
    command:
      - |
        umask 077
        mkdir -p .wildgate
        wildgate kubeconfig / --ttl 30d > .wildgate/compose.kubeconfig
        chown --reference=. .wildgate .wildgate/compose.kubeconfig
        echo "Try: kubectl --kubeconfig .wildgate/compose.kubeconfig get workspacetypes"
    network_mode: none
    depends_on:
      gateway: { condition: service_healthy }
    volumes: [".:/host", "state:/var/lib/wildgate:ro"]
    healthcheck: { disable: true }

volumes:
  kcp:
  state:
