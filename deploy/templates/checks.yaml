{{- /* What `visibility install` would refuse too. */}}
{{- if ne .Release.Namespace "queue-visibility" }}
  {{- fail "install with --namespace queue-visibility --create-namespace: the server runs only there" }}
{{- end }}

{{- $beside := "Kueue's CRDs are installed, and two admission loops would hand out the same quota twice. To run beside Kueue, use --set mode=observe" }}

{{- /* Argo CD has no lookup, but says which kinds are served. */}}
{{- $served := .Capabilities.APIVersions }}
{{- $ours := $served.Has "policy.queue-visibility.dev/v1/ConcurrencyLimit" }}
{{- /* Our CRDs outlast us, so Kueue may have been installed over them. Only Kueue has this kind. */}}
{{- $takenOver := or ($served.Has "kueue.x-k8s.io/v1beta1/MultiKueueCluster") ($served.Has "kueue.x-k8s.io/v1beta2/MultiKueueCluster") }}
{{- range list "kueue.x-k8s.io/v1beta1" "kueue.x-k8s.io/v1beta2" }}
  {{- $kueue := $served.Has (print . "/Workload") }}
  {{- if and (eq $.Values.mode "admit") $kueue (or $takenOver (not $ours)) }}
    {{- fail $beside }}
  {{- end }}
{{- end }}

{{- /* Without a cluster, as in `helm template`, lookup finds nothing. */}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
  {{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "workloads.kueue.x-k8s.io" }}
  {{- $owner := dig "metadata" "labels" "app.kubernetes.io/name" "" $crd }}
  {{- $service := lookup "v1" "Service" "queue-visibility" "queue-visibility" }}
  {{- $installed := dig "metadata" "annotations" "queue-visibility.dev/mode" "" $service }}
  {{- if eq .Values.mode "admit" }}
    {{- if and $crd (ne $owner "queue-visibility") }}
      {{- fail $beside }}
    {{- end }}
  {{- else if not $crd }}
    {{- fail "observe mode needs Kueue. Install Kueue first, or use --set mode=admit" }}
  {{- else if eq $installed "admit" }}
    {{- fail "an upgrade from admit to observe mode would leave finalizers behind. Uninstall first" }}
  {{- end }}
{{- end }}
