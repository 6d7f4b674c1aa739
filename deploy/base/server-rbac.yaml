# What the server may do in either mode. It can write only its own objects, and Events.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: queue-visibility
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-visibility-server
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
  - apiGroups: [""]
    resources: [limitranges, namespaces]
    verbs: [get, list, watch]
  # To tell whether a Job's pods would find nodes.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
  # To tell an optional kind that has no CRD from one that is just not served.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - admissionchecks.kueue.x-k8s.io
      - clusterconcurrencylimits.policy.queue-visibility.dev
      - cohorts.kueue.x-k8s.io
      - concurrencylimits.policy.queue-visibility.dev
      - nodepools.karpenter.sh
      - resourceflavors.kueue.x-k8s.io
      - topologies.kueue.x-k8s.io
      - workloadpriorityclasses.kueue.x-k8s.io
    verbs: [list, watch]
  # To set caBundle.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1.queue-visibility.dev]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: queue-visibility-server
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [config]
    verbs: [get, list, watch]
  # What the leader has learned about run times.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [history]
    verbs: [get, list, watch, update, patch]
  # The last good settings, for a replica that starts while the stored ones are invalid.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [last-good-config]
    verbs: [get, list, watch, update]
  # To learn the installed mode, and the host name that the certificate must cover.
  - apiGroups: [""]
    resources: [services]
    resourceNames: [queue-visibility]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [certificate]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [provided-certificate, records-database]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [leader]
    verbs: [get, list, watch, update]
  # RBAC cannot narrow create to a name.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: queue-visibility-server
  labels:
    app.kubernetes.io/name: queue-visibility
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: queue-visibility-server
subjects:
  - kind: ServiceAccount
    name: queue-visibility
    namespace: queue-visibility
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: queue-visibility-server
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: queue-visibility-server
subjects:
  - kind: ServiceAccount
    name: queue-visibility
    namespace: queue-visibility
---
# To ask kube-apiserver who a caller is, and what they may do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: queue-visibility-auth-delegator
  labels:
    app.kubernetes.io/name: queue-visibility
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:auth-delegator
subjects:
  - kind: ServiceAccount
    name: queue-visibility
    namespace: queue-visibility
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: queue-visibility-auth-reader
  namespace: kube-system
  labels:
    app.kubernetes.io/name: queue-visibility
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
  - kind: ServiceAccount
    name: queue-visibility
    namespace: queue-visibility
