apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localqueues.kueue.x-k8s.io
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  group: kueue.x-k8s.io
  scope: Namespaced
  names:
    kind: LocalQueue
    listKind: LocalQueueList
    plural: localqueues
    singular: localqueue
    shortNames: [queue, queues, lq]
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: ClusterQueue
          type: string
          jsonPath: .spec.clusterQueue
        - name: Pending Workloads
          type: integer
          jsonPath: .status.pendingWorkloads
        - name: Admitted Workloads
          type: integer
          jsonPath: .status.admittedWorkloads
      schema:
        openAPIV3Schema:
          description: A namespace's entrance to a ClusterQueue. Jobs name it in a label.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Where the queue leads.
              type: object
              x-kubernetes-validations:
                - message: clusterQueue cannot change; create another LocalQueue
                  rule: >-
                    !has(oldSelf.clusterQueue) || oldSelf.clusterQueue == self.?clusterQueue.orValue('')
              properties:
                clusterQueue:
                  description: The ClusterQueue that supplies the quota.
                  type: string
                  maxLength: 253
                  pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                stopPolicy:
                  description: Hold admits nothing more. HoldAndDrain also evicts what is running.
                  type: string
                  default: None
                  enum: [None, Hold, HoldAndDrain]
                fairSharing:
                  description: The queue's standing in a ClusterQueue that orders by past usage.
                  type: object
                  properties:
                    weight:
                      description: A larger weight earns a larger share; 0 comes last.
                      default: 1
                      <<: &quantity
                        x-kubernetes-int-or-string: true
                        minimum: 0
                        pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?$'
            status:
              description: What is waiting and what is in use.
              type: object
              properties:
                conditions:
                  description: Active says whether the queue can admit, and if not, why.
                  type: array
                  maxItems: 16
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string, maxLength: 316}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, minLength: 1, maxLength: 1024}
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64, minimum: 0}
                flavorsReservation: &usage
                  description: Quota held by Workloads with a reservation, by flavor.
                  type: array
                  maxItems: 256
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, resources]
                    properties:
                      name: {type: string}
                      resources:
                        type: array
                        maxItems: 64
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys: [name]
                        items:
                          type: object
                          required: [name]
                          properties:
                            name: {type: string}
                            total:
                              <<: *quantity
                flavorsUsage:
                  <<: *usage
                  description: Quota held by admitted Workloads, by flavor.
                pendingWorkloads:
                  description: How many Workloads are waiting for quota.
                  type: integer
                  format: int32
                reservingWorkloads:
                  description: How many unfinished Workloads hold quota.
                  type: integer
                  format: int32
                admittedWorkloads:
                  description: How many of those have also passed their admission checks.
                  type: integer
                  format: int32
                fairSharing:
                  description: Past usage, where it decides the order.
                  type: object
                  properties:
                    weightedShare: {type: integer, format: int64, default: 0}
                    admissionFairSharingStatus:
                      type: object
                      required: [consumedResources, lastUpdate]
                      properties:
                        consumedResources:
                          description: A decaying average of admitted usage.
                          type: object
                          additionalProperties:
                            <<: *quantity
                        lastUpdate: {type: string, format: date-time}
