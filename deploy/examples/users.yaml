# Lets the group "team" submit Jobs in its namespace and see where they stand.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: queue-users
  namespace: team
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: queue-visibility-user
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: team
