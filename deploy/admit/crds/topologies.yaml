apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: topologies.kueue.x-k8s.io
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: Topology
    listKind: TopologyList
    plural: topologies
    singular: topology
    shortNames: [topo]
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: The levels of a data centre.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The hierarchy of nodes.
              type: object
              required: [levels]
              properties:
                levels:
                  description: Node labels, from the widest domain to the narrowest.
                  type: array
                  minItems: 1
                  maxItems: 16
                  x-kubernetes-list-type: atomic
                  x-kubernetes-validations:
                    - message: a nodeLabel is listed twice
                      rule: self.all(a, self.exists_one(b, a.nodeLabel == b.nodeLabel))
                    - message: kubernetes.io/hostname must be the last level
                      rule: >-
                        self[size(self) - 1].nodeLabel == 'kubernetes.io/hostname' ||
                        self.all(l, l.nodeLabel != 'kubernetes.io/hostname')
                    - message: levels can change only while the last is kubernetes.io/hostname
                      rule: >-
                        self == oldSelf ||
                        (self.exists(l, l.nodeLabel == 'kubernetes.io/hostname') &&
                        oldSelf.exists(l, l.nodeLabel == 'kubernetes.io/hostname'))
                  items:
                    type: object
                    required: [nodeLabel]
                    properties:
                      nodeLabel:
                        type: string
                        maxLength: 317
                        pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
