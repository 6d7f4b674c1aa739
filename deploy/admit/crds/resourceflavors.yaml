apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourceflavors.kueue.x-k8s.io
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ResourceFlavor
    listKind: ResourceFlavorList
    plural: resourceflavors
    singular: resourceflavor
    shortNames: [flavor, flavors, rf]
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: A kind of node that quota is counted in, such as one GPU model.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: How the flavor's nodes are recognised.
              type: object
              x-kubernetes-validations:
                - message: topologyName needs at least one entry in nodeLabels
                  rule: "!has(self.topologyName) || (has(self.nodeLabels) && size(self.nodeLabels) > 0)"
                - message: topologyName cannot change once it is set
                  rule: >-
                    !has(oldSelf.topologyName) || oldSelf.topologyName == self.?topologyName.orValue('')
              properties:
                nodeLabels:
                  description: Labels of the flavor's nodes. Admitted pods get them as a node selector.
                  type: object
                  maxProperties: 8
                  x-kubernetes-map-type: atomic
                  x-kubernetes-validations:
                    - message: every key must be a valid label name
                      rule: >-
                        self.all(key, key.matches(
                        '^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                  additionalProperties:
                    <<: &value
                      type: string
                      maxLength: 63
                      pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                nodeTaints:
                  description: Taints of the flavor's nodes. A pod set must tolerate them to get it.
                  type: array
                  maxItems: 8
                  x-kubernetes-list-type: atomic
                  x-kubernetes-validations:
                    - message: two taints have the same key and effect
                      rule: self.all(a, self.exists_one(b, a.key == b.key && a.effect == b.effect))
                  items:
                    type: object
                    required: [key, effect]
                    properties:
                      key:
                        type: string
                        maxLength: 317
                        pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                      value:
                        <<: *value
                      effect:
                        type: string
                        enum: [NoSchedule, PreferNoSchedule, NoExecute]
                      timeAdded: {type: string, format: date-time}
                tolerations:
                  description: Tolerations that admitted pods are given.
                  type: array
                  maxItems: 8
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    x-kubernetes-validations:
                      - message: a toleration without a key needs operator Exists
                        rule: self.?key.orValue('') != '' || self.?operator.orValue('') == 'Exists'
                      - message: operator Exists takes no value
                        rule: self.?operator.orValue('') != 'Exists' || self.?value.orValue('') == ''
                      - message: tolerationSeconds needs effect NoExecute
                        rule: "!has(self.tolerationSeconds) || self.?effect.orValue('') == 'NoExecute'"
                    properties:
                      key: {type: string, maxLength: 317}
                      operator: {type: string, enum: ["", Equal, Exists]}
                      value: {type: string}
                      effect: {type: string, enum: ["", NoSchedule, PreferNoSchedule, NoExecute]}
                      tolerationSeconds: {type: integer, format: int64}
                topologyName:
                  description: The Topology into whose domains its Workloads are placed.
                  type: string
                  maxLength: 253
                  pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
