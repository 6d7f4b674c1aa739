# It ships without data, so that applying it again leaves your settings alone.
apiVersion: v1
kind: ConfigMap
metadata:
  name: config
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
  annotations:
    kubernetes.io/description: Settings go in data, under the key config.yaml. They need no restart.
