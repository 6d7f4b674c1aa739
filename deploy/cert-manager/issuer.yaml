apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: queue-visibility
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  selfSigned: {}
