# A read of our API holds a seat in kube-apiserver until we answer. With seats of their own, readers
# who poll hard slow down only each other. The size is that of the built-in global-default.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 128, handSize: 6, queueLengthLimit: 50}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: queue-visibility-readers
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  # After the control plane's own schemas, and before those for everyone else.
  matchingPrecedence: 1000
  priorityLevelConfiguration: {name: queue-visibility}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: Group
          group: {name: "system:authenticated"}
      resourceRules:
        - apiGroups: [queue-visibility.dev, visibility.kueue.x-k8s.io]
          resources: ["*"]
          verbs: ["*"]
          namespaces: ["*"]
          clusterScope: true
---
# A burst of the leader's own writes must not cost it the Lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: queue-visibility-leader
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  matchingPrecedence: 250
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: queue-visibility, namespace: queue-visibility}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [create, get, update]
          namespaces: [queue-visibility]
---
# Nor must it delay the reviews that a reader is waiting for.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: queue-visibility-reviews
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  matchingPrecedence: 1000
  priorityLevelConfiguration: {name: workload-high}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: queue-visibility, namespace: queue-visibility}
      resourceRules:
        - apiGroups: [authentication.k8s.io, authorization.k8s.io]
          resources: [subjectaccessreviews, tokenreviews]
          verbs: [create]
          clusterScope: true
