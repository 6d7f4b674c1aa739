apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloads.kueue.x-k8s.io
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  group: kueue.x-k8s.io
  scope: Namespaced
  names:
    kind: Workload
    listKind: WorkloadList
    plural: workloads
    singular: workload
    shortNames: [kwl, kueueworkload, kueueworkloads]
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources:
        status: {}
      selectableFields:
        - jsonPath: .status.admission.clusterQueue
      additionalPrinterColumns:
        - name: Queue
          type: string
          jsonPath: .spec.queueName
        - name: Reserved in
          type: string
          jsonPath: .status.admission.clusterQueue
        - name: Admitted
          type: string
          jsonPath: .status.conditions[?(@.type=='Admitted')].status
        - name: Finished
          type: string
          jsonPath: .status.conditions[?(@.type=='Finished')].status
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: A request for quota. One is made for each queued Job.
          type: object
          required: [spec]
          # More rules are in ../policies.yaml.
          # These also run on every status write, so each starts with the test that usually ends it.
          # Optional values are not compared with ==, whose estimated cost has no bound.
          x-kubernetes-validations:
            - message: cannot change while quota is reserved
              fieldPath: .spec.queueName
              rule: >-
                !oldSelf.?status.admission.hasValue() ||
                (has(oldSelf.spec.queueName)
                ? oldSelf.spec.queueName == self.spec.?queueName.orValue('')
                : !has(self.spec.queueName))
            - message: cannot change while quota is reserved, except to lower a count
              fieldPath: .spec.podSets
              rule: >-
                !oldSelf.?status.admission.hasValue() ||
                (size(self.spec.podSets) == size(oldSelf.spec.podSets) &&
                self.spec.podSets.all(new, oldSelf.spec.podSets.exists(old,
                new.name == old.name && new.count <= old.count && new.template == old.template)))
            - message: cannot change while the Workload is admitted
              fieldPath: .spec.maximumExecutionTimeSeconds
              rule: >-
                self.spec.?maximumExecutionTimeSeconds.orValue(0) -
                oldSelf.spec.?maximumExecutionTimeSeconds.orValue(0) == 0 ||
                !oldSelf.?status.conditions.hasValue() ||
                !oldSelf.status.conditions.exists(c, c.type == 'Admitted' && c.status == 'True')
            - message: needs one entry for each pod set
              fieldPath: .status.admission.podSetAssignments
              rule: >-
                !self.?status.admission.hasValue() ||
                (has(self.status.admission.podSetAssignments) &&
                size(self.status.admission.podSetAssignments) == size(self.spec.podSets)) ||
                !has(self.status.conditions) ||
                !self.status.conditions.exists(c, c.type == 'QuotaReserved' && c.status == 'True')
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The pods to find quota for, and where they wait.
              type: object
              required: [podSets]
              x-kubernetes-validations:
                - message: priorityClassRef needs a priority
                  rule: has(self.priority) || !has(self.priorityClassRef)
              properties:
                queueName:
                  description: A LocalQueue in the same namespace.
                  <<: &name
                    type: string
                    maxLength: 253
                    pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                podSets:
                  description: Groups of identical pods, admitted all together or not at all.
                  minItems: 1
                  type: array
                  maxItems: 18
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  x-kubernetes-validations:
                    - message: only one pod set may have minCount
                      rule: size(self.filter(p, has(p.minCount))) <= 1
                    - message: minCount must not exceed count
                      rule: self.all(p, !has(p.minCount) || p.minCount <= p.count)
                  items:
                    type: object
                    required: [template]
                    properties:
                      name:
                        description: Unique within the Workload.
                        default: main
                        type: string
                        maxLength: 63
                        pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                      template:
                        description: A pod template, as in a Job.
                        # One value of the wrong type fails a typed client's whole list. So types
                        # are checked where YAML makes that slip easy, and the rest is kept as given.
                        <<: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
                        properties:
                          metadata:
                            <<: *open
                            properties:
                              labels: &strings {type: object, additionalProperties: {type: string}}
                              annotations: *strings
                          spec:
                            <<: *open
                            properties:
                              nodeSelector: *strings
                              tolerations: &valued
                                type: array
                                items:
                                  <<: *open
                                  properties:
                                    value: {type: string}
                              containers: &containers
                                type: array
                                items:
                                  <<: *open
                                  properties:
                                    name: {type: string}
                                    image: {type: string}
                                    command: &words {type: array, items: {type: string}}
                                    args: *words
                                    env: *valued
                                    ports:
                                      type: array
                                      items:
                                        <<: *open
                                        properties:
                                          containerPort: {type: integer, format: int32}
                              initContainers: *containers
                      count:
                        description: How many pods.
                        type: integer
                        format: int32
                        minimum: 0
                        default: 1
                      minCount:
                        description: The fewest pods worth starting with, if not all fit.
                        type: integer
                        format: int32
                        minimum: 1
                      topologyRequest:
                        description: How close to each other its pods must be, in a flavor's Topology.
                        type: object
                        properties:
                          required: {type: string, maxLength: 63}
                          preferred: {type: string, maxLength: 63}
                          unconstrained: {type: boolean}
                          podIndexLabel: {type: string, maxLength: 317}
                          subGroupIndexLabel: {type: string, maxLength: 317}
                          subGroupCount: {type: integer, format: int32, minimum: 0}
                          podSetGroupName: {type: string, maxLength: 256}
                          podSetSliceRequiredTopology: {type: string, maxLength: 63}
                          podSetSliceSize: {type: integer, format: int32, minimum: 1}
                          podsetSliceRequiredTopologyConstraints:
                            type: array
                            maxItems: 3
                            items:
                              type: object
                              required: [topology, size]
                              properties:
                                topology: {type: string, minLength: 1, maxLength: 63}
                                size: {type: integer, format: int32, minimum: 1}
                priority:
                  description: Higher goes first. Unset counts as 0.
                  type: integer
                  format: int32
                priorityClassRef:
                  description: The class that the priority came from.
                  type: object
                  required: [group, kind, name]
                  x-kubernetes-validations:
                    - message: WorkloadPriorityClass is in kueue.x-k8s.io, PriorityClass in scheduling.k8s.io
                      rule: (self.kind == 'PriorityClass') == (self.group == 'scheduling.k8s.io')
                  properties:
                    group: {type: string, enum: [kueue.x-k8s.io, scheduling.k8s.io]}
                    kind: {type: string, enum: [WorkloadPriorityClass, PriorityClass]}
                    name:
                      <<: *name
                active:
                  description: False takes the Workload out of its queue, and stops it if it runs.
                  type: boolean
                  default: true
                maximumExecutionTimeSeconds:
                  description: The Workload is deactivated after being admitted for this long in all.
                  type: integer
                  format: int32
                  minimum: 1
                preemptionGates:
                  description: Holds on preempting others. Accepted, but not implemented.
                  type: array
                  maxItems: 8
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, minLength: 1, maxLength: 63}
            status:
              description: How far the Workload has come.
              type: object
              properties:
                conditions:
                  description: QuotaReserved, Admitted, PodsReady, Evicted, Preempted, Requeued and Finished.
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
                admission:
                  description: The quota reserved for the Workload.
                  type: object
                  properties:
                    clusterQueue:
                      description: The ClusterQueue that is charged; none if only a limit held it.
                      <<: *name
                    concurrencySlots:
                      description: The concurrency limits that it counts against. Not in Kueue.
                      type: array
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        required: [kind, name]
                        properties:
                          kind: {type: string, enum: [ConcurrencyLimit, ClusterConcurrencyLimit]}
                          name: *name
                          value:
                            description: Its value of the limit's perLabel.
                            type: string
                            maxLength: 63
                    podSetAssignments: &podSetAssignments
                      description: What each pod set got.
                      type: array
                      maxItems: 18
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        properties:
                          name: {type: string, maxLength: 63, default: main}
                          flavors:
                            description: The flavor of each resource.
                            type: object
                            additionalProperties: {type: string}
                          resourceUsage:
                            description: The amounts charged for the whole set.
                            type: object
                            additionalProperties:
                              <<: &quantity
                                x-kubernetes-int-or-string: true
                                minimum: 0
                                pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?$'
                          count:
                            description: How many pods were admitted.
                            type: integer
                            format: int32
                            minimum: 0
                          shrunkRequests:
                            description: >-
                              The requests of each pod that were lowered to fit, for a Job with the
                              annotation queue-visibility.dev/min-requests. Kueue has no such field.
                            type: array
                            maxItems: 8
                            x-kubernetes-list-type: atomic
                            items:
                              type: object
                              required: [containerIndex, resource, quantity]
                              properties:
                                containerIndex: {type: integer, format: int32, minimum: 0}
                                resource: {type: string}
                                quantity:
                                  <<: *quantity
                          delayedTopologyRequest: {type: string, enum: [Pending, Ready]}
                          topologyAssignment:
                            description: The domains that its pods go to, in the order of their ranks.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                admissionChecks:
                  description: The state of each check that applies.
                  type: array
                  maxItems: 8
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, state, message, lastTransitionTime]
                    properties:
                      name: {type: string, minLength: 1, maxLength: 316}
                      state:
                        description: Retry evicts and requeues the Workload; Rejected deactivates it.
                        type: string
                        enum: [Pending, Ready, Retry, Rejected]
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      requeueAfterSeconds: {type: integer, format: int32, minimum: 0}
                      retryCount: {type: integer, format: int32, minimum: 0}
                      podSetUpdates:
                        description: What the check adds to the pods when they start.
                        type: array
                        maxItems: 18
                        items:
                          type: object
                          required: [name]
                          properties:
                            name: {type: string, maxLength: 63}
                            labels: *strings
                            annotations: *strings
                            nodeSelector: *strings
                            tolerations:
                              type: array
                              maxItems: 8
                              items:
                                type: object
                                properties:
                                  key: {type: string}
                                  operator: {type: string, enum: ["", Equal, Exists]}
                                  value: {type: string}
                                  effect: {type: string, enum: ["", NoSchedule, PreferNoSchedule, NoExecute]}
                                  tolerationSeconds: {type: integer, format: int64}
                requeueState:
                  description: How often the Workload was sent back, and when it may try again.
                  type: object
                  properties:
                    count: {type: integer, format: int32, minimum: 0}
                    requeueAt: {type: string, format: date-time}
                reclaimablePods:
                  description: Pods whose quota is no longer needed, by pod set.
                  type: array
                  maxItems: 18
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, count]
                    properties:
                      name: {type: string, maxLength: 63}
                      count: {type: integer, format: int32, minimum: 0}
                resourceRequests:
                  description: What each pod set of a waiting Workload would be charged.
                  type: array
                  maxItems: 18
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, maxLength: 63}
                      resources:
                        type: object
                        additionalProperties:
                          <<: *quantity
                accumulatedPastExecutionTimeSeconds:
                  description: Time spent admitted before the latest eviction.
                  type: integer
                  format: int32
                backfillReservation:
                  description: >-
                    The quota that is kept for it from startTime on, in a ClusterQueue with the
                    annotation queue-visibility.dev/backfill. Kueue has no such field.
                  type: object
                  required: [clusterQueue, startTime, basis, since, observedGeneration]
                  properties:
                    clusterQueue: *name
                    podSetAssignments: *podSetAssignments
                    startTime: {type: string, format: date-time}
                    basis:
                      description: What startTime rests on.
                      type: string
                      enum: [Promised, TimeLimits, RunTimes]
                    since:
                      description: When it became the Workload that quota is kept for.
                      type: string
                      format: date-time
                    observedGeneration: {type: integer, format: int64}
                    borrows:
                      description: Whether it needs more than its ClusterQueue's nominal quota.
                      type: boolean
                    awaitedWorkloads:
                      description: >-
                        Checksums of the UIDs of the Workloads without a time limit that are
                        expected to have ended by startTime.
                      type: array
                      maxItems: 256
                      x-kubernetes-list-type: atomic
                      items: {type: integer, format: int64}
                promiseMovedBy:
                  description: >-
                    Why the start time that was promised to it has moved later, or was withdrawn.
                    Kueue has no such field.
                  type: string
                  maxLength: 63
                timeline:
                  description: >-
                    What has happened to it, and the time and quota that it has used. It is stored
                    only once the conditions no longer tell all; read the timeline of its
                    QueuePosition instead. Kueue has no such field.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                schedulingStats:
                  description: Evictions, counted by cause.
                  type: object
                  properties:
                    evictions:
                      type: array
                      maxItems: 256
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [reason, underlyingCause]
                      items:
                        type: object
                        required: [reason, underlyingCause, count]
                        properties:
                          reason: {type: string, maxLength: 316}
                          underlyingCause: {type: string, maxLength: 316}
                          count: {type: integer, format: int32, minimum: 0}
                preemptionGates:
                  description: Accepted, but not implemented.
                  type: array
                  maxItems: 8
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, position, lastTransitionTime]
                    properties:
                      name: {type: string, minLength: 1, maxLength: 63}
                      position: {type: string, enum: [Closed, Open]}
                      lastTransitionTime: {type: string, format: date-time}
                unhealthyNodes:
                  description: Accepted, but not implemented.
                  type: array
                  maxItems: 8
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, maxLength: 63}
                clusterName:
                  description: For MultiKueue. Accepted, but not implemented.
                  type: string
                  maxLength: 256
                nominatedClusterNames:
                  description: For MultiKueue. Accepted, but not implemented.
                  type: array
                  maxItems: 20
                  items: {type: string, maxLength: 256}
