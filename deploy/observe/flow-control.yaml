# Reads of Kueue's own visibility API are Kueue's to limit.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: queue-visibility-readers
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  # After the control plane's own schemas, and before those for everyone else.
  matchingPrecedence: 1000
  priorityLevelConfiguration: {name: queue-visibility}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: Group
          group: {name: "system:authenticated"}
      resourceRules:
        - apiGroups: [queue-visibility.dev]
          resources: ["*"]
          verbs: ["*"]
          namespaces: ["*"]
          clusterScope: true
