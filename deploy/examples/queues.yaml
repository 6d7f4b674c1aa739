# 4 CPUs and 8 GiB on any nodes, offered to the namespace "team" as the queue "main".
apiVersion: v1
kind: Namespace
metadata:
  name: team
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: any-node
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: shared
spec:
  namespaceSelector: {}  # Every namespace. Left out, it would be none.
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: any-node
          resources:
            - {name: cpu, nominalQuota: 4}
            - {name: memory, nominalQuota: 8Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: main
  namespace: team
spec:
  clusterQueue: shared
