# The server sets caBundle.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.queue-visibility.dev
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  group: queue-visibility.dev
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service:
    name: queue-visibility
    namespace: queue-visibility
    port: 443
