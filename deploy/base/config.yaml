# Created once. Installing again keeps your edits.
apiVersion: v1
kind: ConfigMap
metadata:
  name: config
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
data:
  config.yaml: |
    # Settings, reloaded without a restart. What is left out has its default.
    {}
