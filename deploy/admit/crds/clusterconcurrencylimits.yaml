apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterconcurrencylimits.policy.queue-visibility.dev
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  group: policy.queue-visibility.dev
  scope: Cluster
  names:
    kind: ClusterConcurrencyLimit
    listKind: ClusterConcurrencyLimitList
    plural: clusterconcurrencylimits
    singular: clusterconcurrencylimit
    shortNames: [cclimit]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Max, type: integer, jsonPath: .spec.maxRunning}
        - {name: Per, type: string, jsonPath: .spec.perLabel}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Waiting, type: integer, jsonPath: .status.waiting}
        - {name: Enforced, type: string, jsonPath: '.status.conditions[?(@.type=="Enforced")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: At most so many Jobs across namespaces run at once; the rest wait their turn.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Which Jobs count, and how many may run.
              type: object
              required: [selector, maxRunning]
              properties:
                maxRunning:
                  description: How many Jobs may run at once. Lowering it stops none; 0 holds all new ones.
                  type: integer
                  format: int32
                  minimum: 0
                perLabel:
                  description: >-
                    A label whose every value gets its own maxRunning. Jobs without it share one.
                  <<: &key
                    type: string
                    maxLength: 317
                    pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                selector:
                  description: The labels of the Jobs that count. {} is every Job.
                  <<: &selector
                    type: object
                    x-kubernetes-map-type: atomic
                    properties:
                      matchLabels:
                        type: object
                        maxProperties: 8
                        x-kubernetes-validations:
                          - message: every key must be a valid label name
                            rule: >-
                              self.all(k, k.matches('^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$'))
                        additionalProperties: &value
                          type: string
                          maxLength: 63
                          pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                      matchExpressions:
                        type: array
                        maxItems: 8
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
                            key: *key
                            operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                            values:
                              type: array
                              maxItems: 32
                              x-kubernetes-list-type: atomic
                              items: *value
                namespaceSelector:
                  description: The namespaces whose Jobs count, all together. Unset is every managed one.
                  <<: *selector
            status:
              description: What the limit holds now.
              type: object
              properties:
                running:
                  description: Jobs that hold a slot.
                  type: integer
                  format: int32
                waiting:
                  description: Jobs that wait, for a slot or for quota.
                  type: integer
                  format: int32
                firstEnforcedTime:
                  description: Jobs that were created after the limit but before this are held afterwards.
                  type: string
                  format: date-time
                conditions:
                  description: Enforced is True once the webhook holds new Jobs as they are created.
                  type: array
                  maxItems: 8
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
