# What `kubectl queue --local` reads. Whoever has this role sees every namespace's Workloads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-local-reader
rules:
  - apiGroups: [kueue.x-k8s.io, policy.queue-visibility.dev]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [limitranges, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  # To tell a kind that is not installed from one that is not served.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  # Optional, to find and read Kueue's configuration. Without it, some answers are approximate.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [get, list]
