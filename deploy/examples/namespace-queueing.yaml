# Both use the ClusterQueue of queues.yaml.
# In this namespace, a Job without a queue label goes to LocalQueue main.
apiVersion: v1
kind: Namespace
metadata:
  name: sent-to-queue
  labels:
    queue-visibility.dev/default-queue: main
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: main
  namespace: sent-to-queue
spec:
  clusterQueue: shared
---
# In this one, it is refused.
apiVersion: v1
kind: Namespace
metadata:
  name: must-name-queue
  labels:
    queue-visibility.dev/require-queue: "true"
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: main
  namespace: must-name-queue
spec:
  clusterQueue: shared
