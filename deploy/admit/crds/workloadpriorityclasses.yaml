apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadpriorityclasses.kueue.x-k8s.io
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: WorkloadPriorityClass
    listKind: WorkloadPriorityClassList
    plural: workloadpriorityclasses
    singular: workloadpriorityclass
    shortNames: [wpc]
  versions:
    - name: v1beta2
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Value
          type: integer
          jsonPath: .value
      schema:
        openAPIV3Schema:
          description: A priority for queueing and preemption that leaves the pods' priority alone.
          type: object
          required: [value]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            value:
              description: Higher goes first. A change reaches existing Workloads too.
              type: integer
              format: int32
            description:
              description: When to use this class.
              type: string
              maxLength: 2048
