# Bind with a RoleBinding in each namespace whose members may submit Jobs.
# Writing Workloads, queues or jobs/status would get round the quota, so none is granted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-visibility-user
  labels:
    app.kubernetes.io/name: queue-visibility
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, workloads]
    verbs: [get, list, watch]
  - apiGroups: [policy.queue-visibility.dev]
    resources: [concurrencylimits]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [queue-visibility.dev]
    resources: [concurrencylimits/admittedworkloads, concurrencylimits/pendingworkloads]
    verbs: [get]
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
# Bind with a ClusterRoleBinding: manages queues and quota, and sees every namespace's Workloads.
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
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [policy.queue-visibility.dev]
    resources: [clusterconcurrencylimits, concurrencylimits]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [visibility.kueue.x-k8s.io]
    resources: [clusterqueues/pendingworkloads, localqueues/pendingworkloads]
    verbs: [get]
  - apiGroups: [queue-visibility.dev]
    resources:
      - clusterconcurrencylimits/admittedworkloads
      - clusterconcurrencylimits/pendingworkloads
      - clusterqueues/admittedworkloads
      - clusterqueues/pendingworkloads
      - concurrencylimits/admittedworkloads
      - concurrencylimits/pendingworkloads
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
---
# Kubernetes adds these two to its own view, edit and admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-visibility-view-limits
  labels:
    app.kubernetes.io/name: queue-visibility
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [policy.queue-visibility.dev]
    resources: [concurrencylimits]
    verbs: [get, list, watch]
  - apiGroups: [queue-visibility.dev]
    resources: [concurrencylimits/admittedworkloads, concurrencylimits/pendingworkloads]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-visibility-edit-limits
  labels:
    app.kubernetes.io/name: queue-visibility
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [policy.queue-visibility.dev]
    resources: [concurrencylimits]
    verbs: [create, update, patch, delete, deletecollection]
