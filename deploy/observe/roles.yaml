# Bind with a RoleBinding in each namespace. Kueue's own roles say who may submit.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-visibility-user
  labels:
    app.kubernetes.io/name: queue-visibility
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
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
  # A preview stores nothing.
  - apiGroups: [queue-visibility.dev]
    resources: [queuepreviews]
    verbs: [create]
---
# Bind with a ClusterRoleBinding: sees every queue, and every namespace's Workloads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-visibility-admin
  labels:
    app.kubernetes.io/name: queue-visibility
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources:
      - admissionchecks
      - clusterqueues
      - cohorts
      - localqueues
      - resourceflavors
      - topologies
      - workloadpriorityclasses
      - workloads
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [visibility.kueue.x-k8s.io]
    resources: [clusterqueues/pendingworkloads, localqueues/pendingworkloads]
    verbs: [get]
  - apiGroups: [queue-visibility.dev]
    resources:
      - clusterqueues/admittedworkloads
      - clusterqueues/pendingworkloads
      - localqueues/admittedworkloads
      - localqueues/pendingworkloads
    verbs: [get]
  - apiGroups: [queue-visibility.dev]
    resources: [clusterqueuesummaries, localqueuesummaries]
    verbs: [get, list]
  - apiGroups: [queue-visibility.dev]
    resources: [queuepositions]
    verbs: [get, list, watch]
  - apiGroups: [queue-visibility.dev]
    resources: [usagesummaries, workloadrecords]
    verbs: [get, list]
  - apiGroups: [queue-visibility.dev]
    resources: [queuepreviews, queuewhatifs]
    verbs: [create]
  # To tell a mistyped namespace from an idle one.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
