# What the server needs on top of base/ in order to admit.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-visibility-server-admit
  labels:
    app.kubernetes.io/name: queue-visibility
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, patch]
  # Used only under the setting objectRetentionPolicies.workloads.afterDeactivatedByKueue.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [delete]
  # To clear startTime, without which a stopped Job's template cannot be restored.
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  # To set blockOwnerDeletion on a Job's Workload.
  - apiGroups: [batch]
    resources: [jobs/finalizers]
    verbs: [update]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [create, update, patch, delete]
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues/status, cohorts/status, localqueues/status, workloads/status]
    verbs: [patch]
  - apiGroups: [policy.queue-visibility.dev]
    resources: [clusterconcurrencylimits, concurrencylimits]
    verbs: [get, list, watch]
  - apiGroups: [policy.queue-visibility.dev]
    resources: [clusterconcurrencylimits/status, concurrencylimits/status]
    verbs: [patch]
  # Used only for queued Pods, and in flavors with a topologyName: to ungate a pod, and to delete
  # one that is evicted or waits for a node that has failed.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch, delete]
  # For the in-use finalizer.
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, resourceflavors]
    verbs: [patch]
  # It lists the Events of a Job that has started and lacks pods, to tell why.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list, patch]
  # To read the submitter that a job inherits.
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]

  # Used only for the kinds in the setting integrations.frameworks, as those for Jobs are.
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [get]
  # To wait for the CRD of such a kind.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]

  # To set caBundle, and to have the webhooks called for just the Jobs that are managed.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1beta1.visibility.kueue.x-k8s.io, v1beta2.visibility.kueue.x-k8s.io]
    verbs: [get, list, watch, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [queue-visibility]
    verbs: [get, list, watch, patch]
  # A copy that sorts last, for Jobs whose queue label comes from another webhook.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [zzzzzzzz-queue-visibility]
    verbs: [create, patch]

  # To notice Kueue, and not admit against it: its Lease, its webhooks and its CRDs.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [c1f6bfd2.kueue.x-k8s.io]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [clusterqueues.kueue.x-k8s.io, workloads.kueue.x-k8s.io]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: queue-visibility-server-admit
  labels:
    app.kubernetes.io/name: queue-visibility
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: queue-visibility-server-admit
subjects:
  - kind: ServiceAccount
    name: queue-visibility
    namespace: queue-visibility
