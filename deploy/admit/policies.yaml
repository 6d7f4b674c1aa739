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
# More of Kueue's rules for the kinds that describe quota. Here and below, a rule passes what an
# update leaves as it was, so that an object stored before the rule existed stays writable.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: queue-visibility-quotas
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [kueue.x-k8s.io]
        apiVersions: [v1beta2]
        resources: [clusterqueues, cohorts, resourceflavors]
        operations: [CREATE, UPDATE]
  variables:
    - name: spec
      expression: object.?spec.orValue({})
    - name: old
      expression: "oldObject == null ? {} : oldObject.?spec.orValue({})"
    - name: groups
      expression: >-
        object.kind != 'ClusterQueue' || variables.spec.?resourceGroups == variables.old.?resourceGroups
        ? [] : variables.spec.?resourceGroups.orValue([])
    - name: labelName
      expression: >-
        '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
  validations:
    - message: "spec.namespaceSelector: every key of matchLabels must be a valid label name"
      expression: >-
        variables.spec.?namespaceSelector.?matchLabels.orValue({}).all(key,
        key.matches(variables.labelName) ||
        key in variables.old.?namespaceSelector.?matchLabels.orValue({}))
    - message: "spec.resourceGroups: at most 256 flavors and 256 covered resources in all"
      expression: >-
        size(variables.groups) == 0 ||
        (variables.groups.map(g, size(g.flavors)).sum() <= 256 &&
        variables.groups.map(g, size(g.coveredResources)).sum() <= 256)
    - message: "spec.resourceGroups: at most 512 pairs of flavor and resource in a group"
      expression: variables.groups.all(g, size(g.flavors) * size(g.coveredResources) <= 512)
    - message: "spec.admissionChecksStrategy: onFlavors needs resourceGroups"
      expression: >-
        size(variables.spec.?resourceGroups.orValue([])) > 0 ||
        variables.spec.?admissionChecksStrategy.?admissionChecks.orValue([]).all(check,
        size(check.?onFlavors.orValue([])) == 0 ||
        (size(variables.old.?resourceGroups.orValue([])) == 0 &&
        check in variables.old.?admissionChecksStrategy.?admissionChecks.orValue([])))
    - message: "spec.fairSharing.weight: must be 0, or more than 1n"
      expression: >-
        variables.spec.?fairSharing == variables.old.?fairSharing ||
        quantity(string(variables.spec.?fairSharing.?weight.orValue(1))).compareTo(quantity('1n')) != 0
    - message: "spec.concurrentAdmissionPolicy: cannot change, except to be removed"
      expression: >-
        oldObject == null || !has(variables.spec.concurrentAdmissionPolicy) ||
        variables.spec.?concurrentAdmissionPolicy == variables.old.?concurrentAdmissionPolicy
    - message: "spec.nodeLabels: every key must be a valid label name"
      expression: >-
        variables.spec.?nodeLabels.orValue({}).all(key,
        key.matches(variables.labelName) || key in variables.old.?nodeLabels.orValue({}))
    - message: "spec.tolerations: every key must be a valid label name"
      expression: >-
        variables.spec.?tolerations.orValue([]).all(t, t.?key.orValue('') == '' ||
        t.key.matches(variables.labelName) || t in variables.old.?tolerations.orValue([]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: queue-visibility-quotas
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  policyName: queue-visibility-quotas
  validationActions: [Deny]
---
# A CRD's rules cannot see into pod templates or annotations.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: queue-visibility-workloads
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [kueue.x-k8s.io]
        apiVersions: [v1beta2]
        resources: [workloads]
        operations: [CREATE, UPDATE]
  matchConditions:
    # The server makes nearly all writes, and checking them would slow admission. During an
    # upgrade, a replica of an earlier release may also add a priority class at any time.
    - name: not-the-server
      expression: request.userInfo.username != 'system:serviceaccount:queue-visibility:queue-visibility'
  variables:
    - name: oldPodSets
      expression: "oldObject == null ? [] : oldObject.spec.podSets"
    - name: newTemplates
      expression: >-
        object.spec.podSets.map(p, p.template).filter(t,
        !variables.oldPodSets.exists(old, old.template == t))
    - name: reserved
      expression: >-
        oldObject != null && oldObject.?status.?conditions.orValue([]).exists(c,
        c.type == 'QuotaReserved' && c.status == 'True')
    - name: gates
      expression: object.metadata.?annotations[?'kueue.x-k8s.io/admission-gated-by'].orValue('')
    - name: oldGates
      expression: >-
        oldObject == null ? '' :
        oldObject.metadata.?annotations[?'kueue.x-k8s.io/admission-gated-by'].orValue('')
    # A Job's Workload mirrors the Job's gates, which the webhook guards.
    - name: gatesExempt
      expression: >-
        variables.gates == '' || variables.gates == variables.oldGates ||
        ('kueue.x-k8s.io/job-uid' in object.metadata.?labels.orValue({}) &&
        object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'Job'))
  validations:
    - message: "spec.podSets: requests and limits must not be negative, or name the resource pods"
      expression: >-
        variables.newTemplates.all(t, !has(t.spec) ||
        ([t.spec] + t.spec.?containers.orValue([]) + t.spec.?initContainers.orValue([])).all(c,
        !has(c.resources) || c.resources == null ||
        [c.resources.?requests.orValue(null), c.resources.?limits.orValue(null)].all(amounts,
        amounts == null || amounts.all(name, name != 'pods' &&
        (amounts[name] == null || !string(amounts[name]).matches('^-[0.]*[1-9]'))))))
    - message: "spec.podSets: a template has an invalid label or annotation name, or label value"
      expression: >-
        variables.newTemplates.all(t, !has(t.metadata) ||
        (t.metadata.?labels.orValue({}).all(key,
        key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') &&
        t.metadata.labels[key].matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')) &&
        t.metadata.?annotations.orValue({}).all(key,
        key.lowerAscii().matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))))
    - message: "spec.podSets: podSetSliceRequiredTopology and podSetSliceSize need each other"
      expression: >-
        object.spec.podSets.all(p, !has(p.topologyRequest) ||
        has(p.topologyRequest.podSetSliceRequiredTopology) == has(p.topologyRequest.podSetSliceSize) ||
        variables.oldPodSets.exists(old, old.?topologyRequest == p.?topologyRequest))
    - message: "spec.podSets: an elastic Workload cannot have minCount"
      expression: >-
        object.metadata.?annotations[?'kueue.x-k8s.io/elastic-job'].orValue('') != 'true' ||
        !object.spec.podSets.exists(p, has(p.minCount)) ||
        (variables.oldPodSets.exists(p, has(p.minCount)) &&
        oldObject.metadata.?annotations[?'kueue.x-k8s.io/elastic-job'].orValue('') == 'true')
    - message: "spec.podSets: minCount and topologyRequest cannot change while quota is reserved"
      expression: >-
        !variables.reserved || object.spec.podSets.all(p, variables.oldPodSets.all(old,
        old.name != p.name ||
        (old.?minCount == p.?minCount && old.?topologyRequest == p.?topologyRequest)))
    - message: "spec.podSets: a count cannot be lowered below status.reclaimablePods"
      expression: >-
        oldObject == null || oldObject.?status.?reclaimablePods.orValue([]).all(r,
        object.spec.podSets.all(p, p.name != r.name || p.count >= r.count ||
        variables.oldPodSets.exists(old, old.name == p.name && old.count <= p.count)))
    - message: >-
        spec.priorityClassRef: cannot change while quota is reserved, except from one
        WorkloadPriorityClass to another
      expression: >-
        !variables.reserved || object.spec.?priorityClassRef == oldObject.spec.?priorityClassRef ||
        [object, oldObject].all(o, o.spec.?priorityClassRef.?kind.orValue('') == 'WorkloadPriorityClass')
    - message: "annotation kueue.x-k8s.io/admission-gated-by: gates can only be removed"
      expression: >-
        variables.gatesExempt || oldObject == null || variables.gates.split(',').all(gate,
        variables.oldGates.split(',').exists(old, old.trim() == gate.trim()))
    - message: >-
        annotation kueue.x-k8s.io/admission-gated-by: must list distinct names such as
        example.com/gate, of at most 63 characters
      expression: >-
        variables.gatesExempt || oldObject != null ||
        variables.gates.split(',').map(gate, gate.trim()).all(gate, size(gate) <= 63 &&
        gate.matches("^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/[-A-Za-z0-9/._~%!$&'()*+,;=:]+$") &&
        variables.gates.split(',').exists_one(other, other.trim() == gate))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: queue-visibility-workloads
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  policyName: queue-visibility-workloads
  validationActions: [Deny]
---
# Statuses are written often, so each rule starts with the test that usually ends it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: queue-visibility-workload-status
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [kueue.x-k8s.io]
        apiVersions: [v1beta2]
        resources: [workloads/status]
        operations: [UPDATE]
  matchConditions:
    - name: not-the-server
      expression: request.userInfo.username != 'system:serviceaccount:queue-visibility:queue-visibility'
  variables:
    - name: status
      expression: object.?status.orValue({})
    - name: old
      expression: oldObject.?status.orValue({})
    - name: reserved
      expression: >-
        variables.status.?conditions.orValue([]).exists(c, c.type == 'QuotaReserved' && c.status == 'True')
    - name: wasReserved
      expression: >-
        variables.old.?conditions.orValue([]).exists(c, c.type == 'QuotaReserved' && c.status == 'True')
    - name: newPodSetUpdates
      expression: >-
        variables.status.admissionChecks.filter(check, has(check.podSetUpdates) &&
        !variables.old.?admissionChecks.orValue([]).exists(old,
        old.name == check.name && old.?podSetUpdates == check.?podSetUpdates)
        ).map(check, check.podSetUpdates)
    - name: labelName
      expression: >-
        '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
  validations:
    - message: "status.admission: must be set while QuotaReserved is True"
      expression: >-
        has(variables.status.admission) || !variables.reserved ||
        (variables.wasReserved && !has(variables.old.admission))
    # Go clients write quantities in their own spelling, and drop the fields that Kueue lacks.
    # concurrencySlots follow the limits, so they may change.
    - message: "status.admission: cannot change while quota is reserved"
      expression: >-
        !has(variables.old.admission) || !has(variables.status.admission) ||
        variables.status.admission == variables.old.admission ||
        !variables.wasReserved || !variables.reserved ||
        (variables.status.admission.?clusterQueue == variables.old.admission.?clusterQueue &&
        variables.status.admission.podSetAssignments.all(a,
        variables.old.admission.podSetAssignments.exists(old,
        a.name == old.name && a.?count == old.?count &&
        a.?flavors.orValue({}) == old.?flavors.orValue({}) &&
        (!has(a.shrunkRequests) || a.?shrunkRequests == old.?shrunkRequests) &&
        size(a.?resourceUsage.orValue({})) == size(old.?resourceUsage.orValue({})) &&
        a.?resourceUsage.orValue({}).all(r, r in old.resourceUsage &&
        quantity(string(a.resourceUsage[r])).compareTo(quantity(string(old.resourceUsage[r]))) == 0))))
    - message: >-
        status.admission.podSetAssignments: each must name a pod set, and its resourceUsage must be
        a multiple of its count
      expression: >-
        !has(variables.status.admission) || (has(variables.old.admission) && variables.wasReserved) ||
        variables.status.admission.?podSetAssignments.orValue([]).all(a,
        object.spec.podSets.exists(p, p.name == a.name) &&
        (a.?count.orValue(0) <= 1 || a.?resourceUsage.orValue({}).all(r,
        [quantity(string(a.resourceUsage[r])).asApproximateFloat() * (r == 'cpu' ? 1000.0 : 1.0)].all(amount,
        amount > 1e14 || int(amount + 0.5) % a.count == 0)))) ||
        !variables.reserved
    - message: "status.reclaimablePods: each must name a pod set, and not exceed its count"
      expression: >-
        !has(variables.status.reclaimablePods) || variables.status.reclaimablePods.all(r,
        object.spec.podSets.exists(p, p.name == r.name && r.count <= p.count) ||
        r in variables.old.?reclaimablePods.orValue([]))
    - message: "status.reclaimablePods: cannot be lowered or removed while quota is reserved"
      expression: >-
        !has(variables.old.reclaimablePods) || !variables.wasReserved || !variables.reserved ||
        variables.old.reclaimablePods.all(old, object.spec.podSets.all(p, p.name != old.name ||
        variables.status.?reclaimablePods.orValue([]).exists(r,
        r.name == p.name && (r.count >= old.count || r.count == p.count))))
    # An eviction's reason may end in that of an older condition.
    - message: "status.conditions: a reason must be one word, such as QuotaReserved"
      expression: >-
        variables.status.?conditions.orValue([]).all(c,
        c.reason.matches('^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$') ||
        variables.old.?conditions.orValue([]).exists(old, c.reason.endsWith(old.reason)))
    - message: >-
        status.admissionChecks: podSetUpdates must name pod sets, and have valid labels,
        annotations, node selectors and tolerations
      expression: >-
        !has(variables.status.admissionChecks) || variables.newPodSetUpdates.all(updates, updates.all(u,
        object.spec.podSets.exists(p, p.name == u.name) &&
        [u.?labels.orValue({}), u.?nodeSelector.orValue({})].all(labels, labels.all(key,
        key.matches(variables.labelName) &&
        labels[key].matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'))) &&
        u.?annotations.orValue({}).all(key, key.lowerAscii().matches(variables.labelName)) &&
        u.?tolerations.orValue([]).all(t,
        (t.?key.orValue('') == '' ? t.?operator.orValue('') == 'Exists' : t.key.matches(variables.labelName)) &&
        (t.?operator.orValue('') != 'Exists' || t.?value.orValue('') == '') &&
        (!has(t.tolerationSeconds) || t.?effect.orValue('') == 'NoExecute'))))
    - message: "status.admissionChecks: podSetUpdates cannot change while the check is Ready"
      expression: >-
        !has(variables.old.admissionChecks) || variables.old.admissionChecks.all(old,
        old.state != 'Ready' || variables.status.?admissionChecks.orValue([]).all(check,
        check.name != old.name || check.state != 'Ready' ||
        check.?podSetUpdates.orValue([]) == old.?podSetUpdates.orValue([])))
    - message: "status.clusterName: must be one of nominatedClusterNames, replaces them, and cannot change"
      expression: >-
        !has(variables.status.clusterName) ||
        ((has(variables.old.clusterName) ? variables.status.clusterName == variables.old.clusterName
        : variables.status.clusterName in variables.old.?nominatedClusterNames.orValue([])) &&
        (size(variables.status.?nominatedClusterNames.orValue([])) == 0 || (has(variables.old.clusterName) &&
        variables.status.?nominatedClusterNames == variables.old.?nominatedClusterNames)))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: queue-visibility-workload-status
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  policyName: queue-visibility-workload-status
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
---
# The jobs of these kinds inherit their submitter, and the webhook does not see every one of them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: queue-visibility-submitters
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [apps, batch, leaderworkerset.x-k8s.io]
        apiVersions: [v1]
        resources: [cronjobs, deployments, leaderworkersets, replicasets, statefulsets]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: names-another-submitter
      expression: >-
        !(object.metadata.?annotations[?'queue-visibility.dev/submitter'].orValue('') in
        ['', request.userInfo.username, oldObject == null ? '' :
        oldObject.metadata.?annotations[?'queue-visibility.dev/submitter'].orValue('')])
  validations:
    # The controller of Deployments copies their annotations to their ReplicaSets.
    - expression: >-
        authorizer.group('apps').resource('deployments').subresource('status')
        .namespace(request.namespace).check('update').allowed()
      reason: Forbidden
      message: annotation queue-visibility.dev/submitter names somebody else; remove it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: queue-visibility-submitters
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  policyName: queue-visibility-submitters
  validationActions: [Deny]
