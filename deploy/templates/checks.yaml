{{- /* What `visibility install` would refuse too. */}}
{{- if ne .Release.Namespace "queue-visibility" }}
  {{- fail "install with --namespace queue-visibility --create-namespace: the server runs only there" }}
{{- end }}

{{- /* Without a cluster, as in `helm template`, lookup finds nothing. */}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
  {{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "workloads.kueue.x-k8s.io" }}
  {{- $owner := dig "metadata" "labels" "app.kubernetes.io/name" "" $crd }}
  {{- $service := lookup "v1" "Service" "queue-visibility" "queue-visibility" }}
  {{- $installed := dig "metadata" "annotations" "queue-visibility.dev/mode" "" $service }}
  {{- if eq .Values.mode "admit" }}
    {{- if and $crd (ne $owner "queue-visibility") }}
      {{- fail "Kueue's CRDs are installed, and two admission loops would hand out the same quota twice. To run beside Kueue, use --set mode=observe" }}
    {{- end }}
  {{- else if not $crd }}
    {{- fail "observe mode needs Kueue. Install Kueue first, or use --set mode=admit" }}
  {{- else if eq $installed "admit" }}
    {{- fail "an upgrade from admit to observe mode would leave finalizers behind. Uninstall first" }}
  {{- end }}
{{- end }}
