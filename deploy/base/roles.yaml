# Kubernetes adds these two to its own view, edit and admin. They cover namespaced things only.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-visibility-view
  labels:
    app.kubernetes.io/name: queue-visibility
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, workloads]
    verbs: [get, list, watch]
  - apiGroups: [visibility.kueue.x-k8s.io]
    resources: [localqueues/pendingworkloads]
    verbs: [get]
  - apiGroups: [queue-visibility.dev]
    resources: [localqueues/admittedworkloads, localqueues/pendingworkloads]
    verbs: [get]
  - apiGroups: [queue-visibility.dev]
    resources: [localqueuesummaries]
    verbs: [get, list]
  - apiGroups: [queue-visibility.dev]
    resources: [queuepositions]
    verbs: [get, list, watch]
  - apiGroups: [queue-visibility.dev]
    resources: [usagesummaries, workloadrecords]
    verbs: [get, list]
---
# Not even a namespace's admin may write LocalQueues or Workloads: either gets round the quota.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-visibility-edit
  labels:
    app.kubernetes.io/name: queue-visibility
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [queue-visibility.dev]
    resources: [queuepreviews]
    verbs: [create]
---
# Bind to Prometheus with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-visibility-metrics-reader
  labels:
    app.kubernetes.io/name: queue-visibility
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
