# The server serves what it finds in this Secret, and sets every caBundle from it.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: queue-visibility
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  secretName: provided-certificate
  secretTemplate:
    labels:
      app.kubernetes.io/name: queue-visibility
  commonName: queue-visibility.queue-visibility.svc
  dnsNames: [queue-visibility.queue-visibility.svc]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {group: cert-manager.io, kind: Issuer, name: queue-visibility}
