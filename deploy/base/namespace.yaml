apiVersion: v1
kind: Namespace
metadata:
  name: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
    pod-security.kubernetes.io/enforce: restricted
