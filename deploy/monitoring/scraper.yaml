# The token that Prometheus scrapes with. OpenShift does not let a ServiceMonitor name a token file.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: queue-visibility-scraper
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
---
apiVersion: v1
kind: Secret
metadata:
  name: queue-visibility-scraper
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
  annotations:
    kubernetes.io/service-account.name: queue-visibility-scraper
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: queue-visibility-scraper
  labels:
    app.kubernetes.io/name: queue-visibility
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queue-visibility-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: queue-visibility-scraper, namespace: queue-visibility}
