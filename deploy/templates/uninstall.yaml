{{- /*
Before Helm deletes anything, a Job runs `visibility uninstall`, which stops the server and then lets
go of finalizers and Jobs. Its account exists only meanwhile, and may delete only our own objects.
*/}}
{{- $name := "queue-visibility-uninstall" }}
{{- $flags := dict "refuse" list "keep" (list "--keep-suspended") "release" (list "--release-jobs") }}

{{- $inside := dict "/secrets" (list "certificate" "provided-certificate") "/configmaps" (list "history" "last-good-config") "coordination.k8s.io/leases" (list "leader") }}
{{- $outside := dict }}
{{- range include "queue-visibility.read" (list . "{base,admit,observe,cert-manager}/*.yaml") | fromJsonArray }}
  {{- if ne .kind "Namespace" }}
    {{- $plural := print (lower .kind) "s" | replace "policys" "policies" }}
    {{- $key := print (regexReplaceAll "/?v[^/]*$" .apiVersion "") "/" $plural }}
    {{- $names := ternary $inside $outside (eq (.metadata.namespace | default "") "queue-visibility") }}
    {{- $_ := set $names $key (append (get $names $key | default list) .metadata.name) }}
  {{- end }}
{{- end }}

{{- define "queue-visibility.may-delete" }}
  {{- range $key, $names := . }}
  - apiGroups: [{{ splitList "/" $key | first | quote }}]
    resources: [{{ splitList "/" $key | last }}]
    resourceNames: {{ toJson $names }}
    verbs: [get, delete]
  {{- end }}
{{- end }}

{{- define "queue-visibility.hook" }}
  name: queue-visibility-uninstall
  labels:
    app.kubernetes.io/name: queue-visibility-uninstall
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: queue-visibility
  {{- include "queue-visibility.hook" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: queue-visibility
  {{- include "queue-visibility.hook" . }}
rules:
  {{- include "queue-visibility.may-delete" $inside }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "queue-visibility.hook" . }}
rules:
  {{- include "queue-visibility.may-delete" $outside }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [clusterqueues.kueue.x-k8s.io, workloads.kueue.x-k8s.io]
    verbs: [get]
  {{- if eq .Values.mode "admit" }}
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, resourceflavors, workloads]
    verbs: [get, list, patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list{{ if eq .Values.uninstall.waitingJobs "release" }}, patch{{ end }}]
  {{- $verbs := ternary "[list, patch]" "[list]" (eq .Values.uninstall.waitingJobs "release") }}
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: {{ $verbs }}
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs]
    verbs: {{ $verbs }}
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: {{ $verbs }}
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: {{ $verbs }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, patch]
  # To notice Kueue: once it has taken over, the finalizers and Jobs are its own.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [c1f6bfd2.kueue.x-k8s.io]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  {{- end }}
{{- range list "Role" "ClusterRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  {{- if eq . "Role" }}
  namespace: queue-visibility
  {{- end }}
  {{- include "queue-visibility.hook" $ }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ . }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: queue-visibility}
{{- end }}
---
{{- $pod := omit (include "queue-visibility.pod" . | fromJson) "topologySpreadConstraints" "hostNetwork" "dnsPolicy" "volumes" }}
{{- $container := pick (first $pod.containers) "image" "resources" "securityContext" "terminationMessagePolicy" }}
{{- $_ := set $container "name" "uninstall" }}
{{- $_ = set $container "args" (concat (list "uninstall" "--keep-namespace") (get $flags .Values.uninstall.waitingJobs)) }}
{{- $_ = mergeOverwrite $pod (dict "serviceAccountName" $name "restartPolicy" "Never" "containers" (list $container)) }}
{{- /* An anti-affinity meant to spread the replicas could keep this pod off every node. */}}
{{- $_ = unset ($pod.affinity | default dict) "podAntiAffinity" }}
apiVersion: batch/v1
kind: Job
metadata:
  namespace: queue-visibility
  {{- include "queue-visibility.hook" . }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-failed,hook-succeeded
spec:
  backoffLimit: 0
  template:
    metadata:
      # Not the server's label, or the Service would send it requests.
      labels:
        app.kubernetes.io/name: {{ $name }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- toYaml $pod | nindent 6 }}
