{{/* Given (list $ GLOB), the objects in those files, as a JSON list. */}}
{{- define "queue-visibility.read" -}}
  {{- $files := (first .).Files }}
  {{- $objects := list }}
  {{- range $path, $_ := $files.Glob (last .) }}
    {{- range regexSplit "(?m)^---\\s*$" ($files.Get $path) -1 }}
      {{- $object := fromYaml . }}
      {{- if not $object.kind }}
        {{- fail (printf "%s holds no Kubernetes object: %v" $path $object.Error) }}
      {{- end }}
      {{- $objects = append $objects $object }}
    {{- end }}
  {{- end }}
  {{- toJson $objects }}
{{- end }}

{{/* The server's pod spec with the values filled in, as JSON. */}}
{{- define "queue-visibility.pod" -}}
  {{- $pod := (.Files.Get "base/deployment.yaml" | fromYaml).spec.template.spec }}
  {{- $server := first $pod.containers }}
  {{- $args := list }}
  {{- range $server.args }}
    {{- $args = append $args (regexReplaceAll "^--mode=.*" . (print "--mode=" $.Values.mode)) }}
  {{- end }}
  {{- with .Values.port }}
    {{- $shipped := first $server.ports }}
    {{- $args = join " " $args | replace (print "--port=" $shipped.containerPort) (print "--port=" (int .)) | splitList " " }}
    {{- $_ := set $shipped "containerPort" (int .) }}
  {{- end }}
  {{- if .Values.hostNetwork }}
    {{- $_ := mergeOverwrite $pod (dict "hostNetwork" true "dnsPolicy" "ClusterFirstWithHostNet") }}
  {{- end }}
  {{- $_ := set $server "args" $args }}
  {{- $_ = set $server "image" (required "no image is published: build one, and name it with --set image=NAME:TAG" .Values.image) }}
  {{- $_ = mergeOverwrite $server.resources (.Values.resources | default dict) }}
  {{- range $key, $value := pick .Values "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
    {{- if $value }}
      {{- $_ = mergeOverwrite $pod (dict $key $value) }}
    {{- end }}
  {{- end }}
  {{- toJson $pod }}
{{- end }}
