{{- $folders := list "base" .Values.mode }}
{{- if .Values.certManager.enabled }}
  {{- $folders = append $folders "cert-manager" }}
{{- end }}
{{- $issuer := .Values.certManager.issuerRef }}

{{- range $object := include "queue-visibility.read" (list . (printf "{%s}/**.yaml" (join "," $folders))) | fromJsonArray }}
  {{- if eq .kind "CustomResourceDefinition" }}
    {{- /* Deleting a CRD deletes every queue or Workload of its kind. */}}
    {{- $_ := merge .metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false")) }}

  {{- else if eq .kind "Deployment" }}
    {{- $_ := set .spec "replicas" (int $.Values.replicas) }}
    {{- $_ = set .spec.template "spec" (include "queue-visibility.pod" $ | fromJson) }}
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

  {{- /* The namespace must exist before the release, since Helm keeps its record there. */}}
  {{- if not (or (eq .kind "Namespace") (and (eq .kind "Issuer") $issuer)) }}
---
{{ toYaml . }}
  {{- end }}
{{- end }}
