# The server sets caBundle. The low group priority leaves `kubectl get clusterqueues` to the CRD.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta2.visibility.kueue.x-k8s.io
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  group: visibility.kueue.x-k8s.io
  version: v1beta2
  groupPriorityMinimum: 100
  versionPriority: 100
  service:
    name: queue-visibility
    namespace: queue-visibility
    port: 443
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.visibility.kueue.x-k8s.io
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  group: visibility.kueue.x-k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 90
  service:
    name: queue-visibility
    namespace: queue-visibility
    port: 443
