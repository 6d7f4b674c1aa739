apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: queue-visibility
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  maxUnavailable: 1
  # A replica that serves nobody must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: queue-visibility
