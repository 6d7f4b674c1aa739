# Lists the first three waiting Workloads in each ClusterQueue's status.
# Applying this replaces all settings; to keep others, add the key with `kubectl edit`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: config
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
data:
  config.yaml: |
    queueVisibility:
      clusterQueues:
        maxCount: 3
      updateIntervalSeconds: 1
