{{- if .Values.monitoring.enabled }}
{{- range include "queue-visibility.read" (list . "monitoring/*.yaml") | fromJsonArray }}
  {{- $_ := merge .metadata.labels ($.Values.monitoring.labels | default dict) }}
---
{{ toYaml . }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: queue-visibility-dashboard
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
    grafana_dashboard: "1"
data:
  queue-visibility.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
{{- with .Values.monitoring.serviceAccount }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: queue-visibility-metrics-reader
  labels:
    app.kubernetes.io/name: queue-visibility
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queue-visibility-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: {{ quote .name }}, namespace: {{ quote .namespace }}}
{{- end }}
