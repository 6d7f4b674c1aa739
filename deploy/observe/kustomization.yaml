apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - flow-control.yaml
  - roles.yaml
  - server-rbac.yaml
patches:
  - target: {kind: Deployment, name: queue-visibility}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/args/1, value: --mode=admit}
      - {op: replace, path: /spec/template/spec/containers/0/args/1, value: --mode=observe}
  - target: {kind: Service, name: queue-visibility}
    patch: |
      - {op: replace, path: /metadata/annotations/queue-visibility.dev~1mode, value: observe}
