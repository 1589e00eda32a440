apiVersion: v1
kind: Service
metadata:
  name: wildgate
  namespace: wildgate
spec:
  selector: { app.kubernetes.io/name: wildgate }
  ports:
    - { name: https, port: 443, targetPort: https }
