# A read of our API holds a seat in kube-apiserver until we answer. With seats of their own, readers
# who poll hard slow down only each other. The size is that of the built-in global-default.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
  annotations:
    # GKE refuses a FlowSchema whose priority level does not exist yet.
    argocd.argoproj.io/sync-wave: "-1"
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 128, handSize: 6, queueLengthLimit: 50}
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
