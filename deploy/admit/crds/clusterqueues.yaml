apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterqueues.kueue.x-k8s.io
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ClusterQueue
    listKind: ClusterQueueList
    plural: clusterqueues
    singular: clusterqueue
    shortNames: [cq]
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Cohort
          type: string
          jsonPath: .spec.cohortName
        - name: Strategy
          type: string
          jsonPath: .spec.queueingStrategy
          priority: 1
        - name: Pending Workloads
          type: integer
          jsonPath: .status.pendingWorkloads
        - name: Admitted Workloads
          type: integer
          jsonPath: .status.admittedWorkloads
          priority: 1
      schema:
        openAPIV3Schema:
          description: A pool of quota, and the order in which Workloads get it.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The quota, who may use it, and the rules for sharing it.
              type: object
              properties:
                resourceGroups:
                  description: The quota, by flavor and resource.
                  type: array
                  maxItems: 16
                  x-kubernetes-list-type: atomic
                  x-kubernetes-validations:
                    - message: a resource may be covered by only one group
                      rule: >-
                        self.all(a, self.exists_one(b,
                        sets.intersects(a.coveredResources, b.coveredResources)))
                    - message: a flavor may be listed in only one group
                      rule: >-
                        self.all(a, self.exists_one(b,
                        sets.intersects(a.flavors.map(f, f.name), b.flavors.map(f, f.name))))
                  items:
                    type: object
                    required: [coveredResources, flavors]
                    x-kubernetes-validations:
                      - message: every flavor must list exactly the coveredResources, in the same order
                        rule: self.flavors.all(f, f.resources.map(r, r.name) == self.coveredResources)
                    properties:
                      coveredResources:
                        description: Resources that a pod set takes from one and the same flavor.
                        type: array
                        minItems: 1
                        maxItems: 64
                        x-kubernetes-list-type: atomic
                        items:
                          <<: &key
                            type: string
                            maxLength: 317
                            pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                      flavors:
                        description: The flavors on offer, in the order they are tried.
                        type: array
                        minItems: 1
                        maxItems: 64
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys: [name]
                        items:
                          type: object
                          required: [name, resources]
                          properties:
                            name:
                              description: A ResourceFlavor.
                              <<: &name
                                type: string
                                maxLength: 253
                                pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                            resources:
                              description: One quota for each covered resource.
                              type: array
                              minItems: 1
                              maxItems: 64
                              x-kubernetes-list-type: map
                              x-kubernetes-list-map-keys: [name]
                              items:
                                type: object
                                required: [name]
                                properties:
                                  name: {type: string, maxLength: 317}
                                  nominalQuota:
                                    description: The amount owned here, such as 8, 0.5 or 64Gi.
                                    default: 0
                                    # A number or a string. No schema type says that, so the type is
                                    # left open, and each other one gets a rule that it cannot meet.
                                    <<: &quantity
                                      x-kubernetes-preserve-unknown-fields: true
                                      not: {enum: [true, false]}
                                      minItems: 1
                                      maxItems: 0
                                      minProperties: 1
                                      maxProperties: 0
                                      minimum: 0
                                      pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?$'
                                  borrowingLimit:
                                    description: The most to take on top of that. Unset, no limit.
                                    <<: *quantity
                                  lendingLimit:
                                    description: The most that others may take. Unset, all that is idle.
                                    <<: *quantity
                cohortName:
                  description: The cohort whose members lend idle quota to each other.
                  <<: *name
                queueingStrategy:
                  description: >-
                    With StrictFIFO a head that does not fit blocks the rest. With BestEffortFIFO
                    they may pass it.
                  type: string
                  default: BestEffortFIFO
                  enum: [StrictFIFO, BestEffortFIFO]
                namespaceSelector:
                  description: The namespaces that may use the queue. {} is all; unset is none.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties:
                        <<: &value
                          type: string
                          maxLength: 63
                          pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                    matchExpressions:
                      type: array
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        required: [key, operator]
                        x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) ==
                              (has(self.values) && size(self.values) > 0)
                        properties:
                          key:
                            <<: *key
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values:
                            type: array
                            x-kubernetes-list-type: atomic
                            items:
                              <<: *value
                stopPolicy:
                  description: Hold admits nothing more. HoldAndDrain also evicts what is running.
                  type: string
                  default: None
                  enum: [None, Hold, HoldAndDrain]
                flavorFungibility:
                  description: Whether to settle for a flavor or to look at the next one.
                  type: object
                  default: {}
                  x-kubernetes-validations:
                    - message: preference needs TryNextFlavor in both whenCanBorrow and whenCanPreempt
                      rule: >-
                        !has(self.preference) ||
                        [self.whenCanBorrow, self.whenCanPreempt].all(p, p == 'TryNextFlavor')
                  properties:
                    whenCanBorrow:
                      description: What to do at a flavor that fits by borrowing.
                      type: string
                      default: MayStopSearch
                      enum: [MayStopSearch, TryNextFlavor]
                    whenCanPreempt:
                      description: What to do at a flavor that fits by preempting.
                      type: string
                      default: TryNextFlavor
                      enum: [MayStopSearch, TryNextFlavor]
                    preference:
                      description: Which of the two wins when every flavor needs one.
                      type: string
                      enum: [BorrowingOverPreemption, PreemptionOverBorrowing]
                preemption:
                  description: Whom a waiting Workload may evict.
                  type: object
                  default: {}
                  x-kubernetes-validations:
                    - message: borrowWithinCohort needs a reclaimWithinCohort other than Never
                      rule: >-
                        self.?borrowWithinCohort.policy.orValue('Never') == 'Never' ||
                        self.reclaimWithinCohort != 'Never'
                  properties:
                    withinClusterQueue:
                      description: Victims in this queue.
                      type: string
                      default: Never
                      enum: [Never, LowerPriority, LowerOrNewerEqualPriority]
                    reclaimWithinCohort:
                      description: Victims in queues of the cohort that are borrowing.
                      type: string
                      default: Never
                      enum: [Never, LowerPriority, Any]
                    borrowWithinCohort:
                      description: Victims in the cohort, for a Workload that must itself borrow.
                      type: object
                      default: {policy: Never}
                      properties:
                        policy: {type: string, default: Never, enum: [Never, LowerPriority]}
                        maxPriorityThreshold:
                          description: The highest priority such a victim may have.
                          type: integer
                          format: int32
                admissionChecksStrategy:
                  description: Checks that a Workload must pass after it has reserved quota.
                  type: object
                  required: [admissionChecks]
                  properties:
                    admissionChecks:
                      type: array
                      minItems: 1
                      maxItems: 64
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        required: [name]
                        properties:
                          name:
                            description: An AdmissionCheck.
                            type: string
                            minLength: 1
                            maxLength: 316
                          onFlavors:
                            description: The flavors it applies to. Empty means all.
                            type: array
                            maxItems: 64
                            x-kubernetes-list-type: set
                            items:
                              <<: *name
                admissionScope:
                  description: Whether LocalQueues that have used less go first.
                  type: object
                  required: [admissionMode]
                  properties:
                    admissionMode:
                      type: string
                      enum: [UsageBasedAdmissionFairSharing, NoAdmissionFairSharing]
                fairSharing:
                  description: Its part in its cohort, under the setting fairSharing.
                  type: object
                  properties:
                    weight:
                      description: A larger weight earns a larger share; 0 comes last.
                      default: 1
                      <<: *quantity
                concurrentAdmissionPolicy:
                  description: Trying several flavors at once. Accepted, but not implemented.
                  type: object
                  required: [migration]
                  properties:
                    migration:
                      type: object
                      required: [mode]
                      properties:
                        mode: {type: string, enum: [TryPreferredFlavors, RetainFirstAdmission]}
                        constraints:
                          type: object
                          properties:
                            lastAcceptableFlavorName:
                              <<: *name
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
                            borrowed:
                              description: The part of the total above the nominal quota.
                              <<: *quantity
                flavorsUsage:
                  <<: *usage
                  description: Quota held by admitted Workloads, by flavor.
                pendingWorkloads:
                  description: How many Workloads are waiting for quota.
                  type: integer
                  format: int32
                pendingWorkloadsStatus:
                  description: >-
                    The head of the queue, while the setting queueVisibility is on.
                    Kueue's own v1beta2 has no such field.
                  type: object
                  required: [lastChangeTime]
                  properties:
                    clusterQueuePendingWorkload:
                      description: The first waiting Workloads, in order.
                      type: array
                      maxItems: 4000
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        required: [name, namespace]
                        properties:
                          name: {type: string}
                          namespace: {type: string}
                    lastChangeTime:
                      description: When the list last changed.
                      type: string
                      format: date-time
                reservingWorkloads:
                  description: How many unfinished Workloads hold quota.
                  type: integer
                  format: int32
                admittedWorkloads:
                  description: How many of those have also passed their admission checks.
                  type: integer
                  format: int32
                fairSharing:
                  description: The queue's share of what its cohort lends.
                  type: object
                  required: [weightedShare]
                  properties:
                    weightedShare: {type: integer, format: int64}
