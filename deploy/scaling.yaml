apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: wildgate
  namespace: wildgate
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: wildgate }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: wildgate
  namespace: wildgate
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: wildgate }
  minReplicas: 2
  maxReplicas: 6
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 80 }
  behavior:
    # The clients of a replica that goes must all reconnect, so one goes at a time.
    scaleDown:
      policies:
        - { type: Pods, value: 1, periodSeconds: 300 }
