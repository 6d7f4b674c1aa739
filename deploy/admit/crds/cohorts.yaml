apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cohorts.kueue.x-k8s.io
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: Cohort
    listKind: CohortList
    plural: cohorts
    singular: cohort
    shortNames: [co]
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A group of ClusterQueues and cohorts that lend idle quota to each other.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The cohort's place in the tree, and any quota of its own.
              type: object
              x-kubernetes-validations:
                - message: borrowingLimit and lendingLimit need a parentName
                  rule: >-
                    has(self.parentName) || !has(self.resourceGroups) ||
                    self.resourceGroups.all(g, g.flavors.all(f, f.resources.all(r,
                    !has(r.borrowingLimit) && !has(r.lendingLimit))))
              properties:
                parentName:
                  description: The cohort above this one.
                  <<: &name
                    type: string
                    maxLength: 253
                    pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                resourceGroups:
                  description: Quota shared by the members, on top of their own.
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
                              <<: *name
                            resources:
                              description: One quota for each covered resource.
                              type: array
                              minItems: 1
                              maxItems: 64
                              x-kubernetes-list-type: map
                              x-kubernetes-list-map-keys: [name]
                              items:
                                type: object
                                required: [name, nominalQuota]
                                properties:
                                  name: {type: string, maxLength: 317}
                                  nominalQuota:
                                    description: The amount owned here.
                                    <<: &quantity
                                      x-kubernetes-int-or-string: true
                                      minimum: 0
                                      pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?$'
                                  borrowingLimit:
                                    description: The most to take on top of that. Unset, no limit.
                                    <<: *quantity
                                  lendingLimit:
                                    description: The most that others may take. Unset, all that is idle.
                                    <<: *quantity
                fairSharing:
                  description: Its part in its parent, under the setting fairSharing.
                  type: object
                  properties:
                    weight:
                      description: A larger weight earns a larger share; 0 comes last.
                      default: 1
                      <<: *quantity
            status:
              description: The cohort's observed state.
              type: object
              properties:
                fairSharing:
                  description: The cohort's share of what its parent lends.
                  type: object
                  required: [weightedShare]
                  properties:
                    weightedShare: {type: integer, format: int64}
