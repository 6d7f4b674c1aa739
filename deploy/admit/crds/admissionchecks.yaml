apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: admissionchecks.kueue.x-k8s.io
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: AdmissionCheck
    listKind: AdmissionCheckList
    plural: admissionchecks
    singular: admissioncheck
    shortNames: [ac]
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A test that another controller runs on a Workload before it may start.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Who runs the check, and with what.
              type: object
              required: [controllerName]
              properties:
                controllerName:
                  description: The controller that answers this check.
                  type: string
                  minLength: 1
                  maxLength: 253
                  x-kubernetes-validations:
                    - message: controllerName cannot change
                      rule: self == oldSelf
                parameters:
                  description: An object with settings for that controller.
                  type: object
                  required: [apiGroup, kind, name]
                  properties:
                    apiGroup:
                      type: string
                      maxLength: 253
                      pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                    kind:
                      type: string
                      maxLength: 63
                      pattern: '^[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?$'
                    name:
                      type: string
                      maxLength: 63
                      pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
            status:
              description: Written by the check's controller.
              type: object
              properties:
                conditions:
                  description: Active must be True before a ClusterQueue that uses the check admits.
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
