apiVersion: apps/v1
kind: Deployment
metadata:
  name: wildgate
  namespace: wildgate
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: wildgate }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: wildgate }
    spec:
      serviceAccountName: wildgate
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: wildgate }
      containers:
        - name: gateway
          image: wildgate
          args: [serve]
          env:
            # Variables and not flags, so that `kubectl exec ... wildgate kubeconfig` finds the same settings.
            - { name: WILDGATE_CONFIG, value: /etc/wildgate/config/wildgate.yaml }
            - { name: WILDGATE_STATE_DIR, value: /var/lib/wildgate }
          ports:
            - { name: https, containerPort: 8443 }
          startupProbe:
            httpGet: { path: /livez, port: https, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /livez, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Keeps serving until the Service has stopped sending new connections.
            preStop:
              sleep: { seconds: 5 }
          resources:
            # Room for the watch cache (256 MiB) and the budget (128 MiB). Raise both figures with those settings.
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 1Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/wildgate/config, readOnly: true }
            - { name: keys, mountPath: /etc/wildgate/keys, readOnly: true }
            - { name: upstream, mountPath: /etc/wildgate/upstream, readOnly: true }
            # Each replica issues its own serving certificate here, from the CA that they share.
            - { name: state, mountPath: /var/lib/wildgate }
            - { name: keys, mountPath: /var/lib/wildgate/ca.pem, subPath: ca.pem, readOnly: true }
      volumes:
        - name: config
          configMap: { name: wildgate-config }
        - name: keys
          secret: { secretName: wildgate-keys, defaultMode: 0440 }
        - name: upstream
          secret: { secretName: wildgate-upstream, defaultMode: 0440, optional: true }
        - name: state
          emptyDir: { medium: Memory, sizeLimit: 1Mi }
