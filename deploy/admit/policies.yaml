# The ClusterQueue rules that the CRD's own validation cannot hold: it does not see quantities,
# which have no schema type, and it puts too high a cost on the rest.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: queue-visibility-clusterqueues
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [kueue.x-k8s.io]
        apiVersions: [v1beta2]
        resources: [clusterqueues]
        operations: [CREATE, UPDATE]
  matchConditions:
    # A queue that broke a rule before this policy existed can still lose its finalizer.
    - name: spec-changes
      expression: request.operation == 'CREATE' || object.?spec != oldObject.?spec
  variables:
    - name: groups
      expression: object.?spec.resourceGroups.orValue([])
  validations:
    - message: "spec.resourceGroups: borrowingLimit and lendingLimit need a cohortName"
      expression: >-
        object.?spec.cohortName.hasValue() ||
        variables.groups.all(g, g.flavors.all(f, f.resources.all(r,
        !has(r.borrowingLimit) && !has(r.lendingLimit))))
    - message: "spec.resourceGroups: lendingLimit must not exceed nominalQuota"
      expression: >-
        variables.groups.all(g, g.flavors.all(f, f.resources.all(r, !has(r.lendingLimit) ||
        !quantity(string(r.lendingLimit)).isGreaterThan(quantity(string(r.nominalQuota))))))
    - message: "spec.admissionChecksStrategy: onFlavors names a flavor that is not in resourceGroups"
      expression: >-
        size(variables.groups) == 0 ||
        object.?spec.admissionChecksStrategy.admissionChecks.orValue([]).all(check,
        check.?onFlavors.orValue([]).all(name,
        variables.groups.exists(g, g.flavors.exists(f, f.name == name))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: queue-visibility-clusterqueues
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  policyName: queue-visibility-clusterqueues
  validationActions: [Deny]
---
# Runs inside kube-apiserver, after the webhook has filled in any default queue.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: queue-visibility-require-queue
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [CREATE]
  validations:
    - expression: object.metadata.?labels['kueue.x-k8s.io/queue-name'].orValue('') != ''
      reason: Forbidden
      message: >-
        Jobs in this namespace must wait in a queue. Add the label kueue.x-k8s.io/queue-name: NAME
        to the Job's metadata (in a CronJob, to jobTemplate.metadata). `kubectl get localqueues`
        lists the names.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: queue-visibility-require-queue
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  policyName: queue-visibility-require-queue
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels:
        queue-visibility.dev/require-queue: "true"
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, queue-visibility]
