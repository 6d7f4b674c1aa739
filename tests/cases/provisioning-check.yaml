# A ClusterQueue whose AdmissionCheck names a controller that is part of Kueue.
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {name: f-capacity}
spec: {controllerName: kueue.x-k8s.io/provisioning-request}
---
apiVersion: v1
kind: Namespace
metadata: {name: f-capacity}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: f-capacity}
spec: {}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: f-capacity}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: f-capacity
      resources:
      - {name: cpu, nominalQuota: 4}
  admissionChecksStrategy:
    admissionChecks:
    - {name: f-capacity}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: q, namespace: f-capacity}
spec: {clusterQueue: f-capacity}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: big
  namespace: f-capacity
  labels: {kueue.x-k8s.io/queue-name: q}
spec:
  template:
    metadata:
      annotations: {sandbox.queue-visibility.dev/run-seconds: forever}
    spec:
      restartPolicy: Never
      containers:
      - name: c
        image: example/x
        resources:
          limits: {cpu: '1'}
