apiVersion: example.wildgate.dev/v1
kind: Widget
metadata:
  name: demo
  namespace: default
spec:
  colour: red
