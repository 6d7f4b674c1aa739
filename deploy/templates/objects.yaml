{{- $folders := list "base" .Values.mode }}
{{- if .Values.certManager.enabled }}
  {{- $folders = append $folders "cert-manager" }}
{{- end }}
{{- $issuer := .Values.certManager.issuerRef }}
{{- $flowControl := list }}

{{- range $object := include "queue-visibility.read" (list . (printf "{%s}/**.yaml" (join "," $folders))) | fromJsonArray }}
  {{- if eq .kind "CustomResourceDefinition" }}
    {{- /* Deleting a CRD deletes every queue or Workload of its kind. */}}
    {{- $_ := merge .metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false")) }}

  {{- else if eq .kind "Deployment" }}
    {{- $_ := set .spec "replicas" (int $.Values.replicas) }}
    {{- $_ = set .spec.template "spec" (include "queue-visibility.pod" $ | fromJson) }}
    {{- if $.Values.hostNetwork }}
      {{- /* A node has the port only once, and there may be no third node. */}}
      {{- $_ = set .spec.strategy "rollingUpdate" (dict "maxUnavailable" 1 "maxSurge" 0) }}
    {{- end }}
    {{- with $.Values.podAnnotations }}
      {{- $_ = set $object.spec.template.metadata "annotations" . }}
    {{- end }}

  {{- else if eq .kind "Service" }}
    {{- $_ := set .metadata.annotations "queue-visibility.dev/mode" $.Values.mode }}

  {{- else if and (eq .kind "ConfigMap") $.Values.settings }}
    {{- $_ := set . "data" (dict "config.yaml" (toYaml $.Values.settings)) }}

  {{- else if and (eq .kind "Certificate") $issuer }}
    {{- $_ := set .spec "issuerRef" $issuer }}

  {{- else if hasSuffix "WebhookConfiguration" .kind }}
    {{- /* The server sets namespaceSelector from its settings. Another value would be a conflict. */}}
    {{- $shipped := first .webhooks }}
    {{- range (lookup .apiVersion .kind "" .metadata.name).webhooks }}
      {{- if eq .name $shipped.name }}
        {{- $_ := set $shipped "namespaceSelector" .namespaceSelector }}
      {{- end }}
    {{- end }}
  {{- end }}

  {{- if eq .kind "PriorityLevelConfiguration" }}
    {{- $flowControl = prepend $flowControl . }}
  {{- else if eq .kind "FlowSchema" }}
    {{- $flowControl = append $flowControl . }}
  {{- else if not (or (eq .kind "Namespace") (and (eq .kind "Issuer") $issuer)) }}
    {{- /* The namespace must exist before the release, since Helm keeps its record there. */}}
---
{{ toYaml . }}
  {{- end }}
{{- end }}

{{- if dig "enabled" true (.Values.flowControl | default dict) }}
  {{- /* Helm keeps the order of a List. Otherwise it would create the priority level last. */}}
---
{{ dict "apiVersion" "v1" "kind" "List" "items" $flowControl | toYaml }}
{{- end }}
