# Limits who may use which priority class. Once this is applied, naming a WorkloadPriorityClass, or
# a PriorityClass in the pods of a queued Job, takes the verb `use` on that class. Grant it first.
#
# A controller makes the Jobs of a CronJob and other children, so it is enough that the namespace's
# ServiceAccount `default` has the verb.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: priority-classes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    # The server copies a job's labels to its Workload. A Service may bear them too, to no effect.
    excludeResourceRules:
      - apiGroups: [kueue.x-k8s.io]
        apiVersions: ["*"]
        resources: [workloads]
        operations: [CREATE, UPDATE]
    objectSelector:
      matchExpressions:
        - {key: kueue.x-k8s.io/queue-name, operator: Exists}
  variables:
    # For the new object and the old: the class that gives it its priority, and that class's kind.
    - name: classes
      expression: >-
        [object, oldObject].map(o, o == null ||
        !('kueue.x-k8s.io/queue-name' in o.metadata.?labels.orValue({})) ? ['', '', ''] :
        'kueue.x-k8s.io/priority-class' in o.metadata.labels ?
        ['kueue.x-k8s.io', 'workloadpriorityclasses', string(o.metadata.labels['kueue.x-k8s.io/priority-class'])] :
        ['scheduling.k8s.io', 'priorityclasses',
        string(o.?spec.?template.?spec.?priorityClassName.orValue(o.?spec.?priorityClassName.orValue('')))])
    - name: class
      expression: variables.classes[0]
  validations:
    - expression: >-
        variables.class[2] == '' || variables.class == variables.classes[1] ||
        authorizer.group(variables.class[0]).resource(variables.class[1]).name(variables.class[2])
        .namespace(request.namespace).check('use').allowed() ||
        authorizer.serviceAccount(request.namespace, 'default')
        .group(variables.class[0]).resource(variables.class[1]).name(variables.class[2])
        .namespace(request.namespace).check('use').allowed()
      reason: Forbidden
      messageExpression: "'you may not use priority class ' + variables.class[2] + ' here'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: priority-classes
spec:
  policyName: priority-classes
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, queue-visibility]
---
# One for each class. Bind it with a RoleBinding to people, or for a whole namespace to its
# ServiceAccount `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: use-priority-urgent
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloadpriorityclasses]
    resourceNames: [urgent]
    verbs: [use]
