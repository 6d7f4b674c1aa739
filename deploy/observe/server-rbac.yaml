# What the server needs on top of base/ in order to follow Kueue's configuration.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-visibility-server-observe
  labels:
    app.kubernetes.io/name: queue-visibility
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [get, list, watch]
  # Kueue's webhooks tell which namespace it runs in.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: queue-visibility-server-observe
  labels:
    app.kubernetes.io/name: queue-visibility
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: queue-visibility-server-observe
subjects:
  - kind: ServiceAccount
    name: queue-visibility
    namespace: queue-visibility
