# These fail closed, so they see as little as they can: only Jobs with a queue label, and no update
# that just removes a finalizer or an owner. The server sets caBundle and namespaceSelector, and adds
# copies of each entry for what a default queue, a limit or the settings bring in, other kinds too.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
webhooks:
  - name: mutate-jobs.queue-visibility.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: queue-visibility
        namespace: queue-visibility
        path: /webhooks/mutate-jobs
        port: 443
    failurePolicy: Fail
    sideEffects: None
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 10
    rules:
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    objectSelector:
      matchExpressions:
        - {key: kueue.x-k8s.io/queue-name, operator: Exists}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, queue-visibility]
    matchConditions:
      - name: affects-queueing
        expression: >-
          request.operation == 'CREATE' ||
          object.spec != oldObject.spec ||
          object.metadata.?labels != oldObject.metadata.?labels ||
          object.metadata.?annotations != oldObject.metadata.?annotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
webhooks:
  - name: validate-jobs.queue-visibility.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: queue-visibility
        namespace: queue-visibility
        path: /webhooks/validate-jobs
        port: 443
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    rules:
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    objectSelector:
      matchExpressions:
        - {key: kueue.x-k8s.io/queue-name, operator: Exists}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, queue-visibility]
    matchConditions:
      - name: affects-queueing
        expression: >-
          request.operation == 'CREATE' ||
          object.spec != oldObject.spec ||
          object.metadata.?labels != oldObject.metadata.?labels ||
          object.metadata.?annotations != oldObject.metadata.?annotations
