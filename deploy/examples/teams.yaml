# Two teams that share 16 GPUs. docs/tasks/set-up-queues.md explains each part.
apiVersion: v1
kind: Namespace
metadata:
  name: vision
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: queue-users
  namespace: vision
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queue-visibility-user}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: vision}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: main
  namespace: vision
spec:
  clusterQueue: research
---
apiVersion: v1
kind: Namespace
metadata:
  name: speech
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: queue-users
  namespace: speech
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queue-visibility-user}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: speech}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: main
  namespace: speech
spec:
  clusterQueue: speech
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: any-node
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: a100
spec:
  nodeLabels: {pool: gpu}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: spot
spec:
  nodeLabels: {pool: spot-gpu}
  nodeTaints: [{key: spot, value: "true", effect: NoSchedule}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata:
  name: lab
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
  annotations:
    queue-visibility.dev/backfill: "true"
spec:
  cohortName: lab
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: vision}
  preemption:
    reclaimWithinCohort: Any
    withinClusterQueue: LowerPriority
  fairSharing: {weight: 3}
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: any-node
          resources:
            - {name: cpu, nominalQuota: 96}
            - {name: memory, nominalQuota: 384Gi}
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: a100
          resources: [{name: nvidia.com/gpu, nominalQuota: 12}]
        - name: spot
          resources: [{name: nvidia.com/gpu, nominalQuota: 8}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: speech
spec:
  cohortName: lab
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: speech}
  preemption:
    reclaimWithinCohort: Any
    withinClusterQueue: LowerPriority
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: any-node
          resources:
            - {name: cpu, nominalQuota: 32}
            - {name: memory, nominalQuota: 128Gi}
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: a100
          resources: [{name: nvidia.com/gpu, nominalQuota: 4}]
        - name: spot
          resources: [{name: nvidia.com/gpu, nominalQuota: 8}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: low
value: -100
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: high
value: 100
---
# This replaces all of the server's settings.
apiVersion: v1
kind: ConfigMap
metadata:
  name: config
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
data:
  config.yaml: |
    fairSharing: {}
