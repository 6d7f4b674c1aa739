apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds
  - ../base
  - apiservices.yaml
  - flow-control.yaml
  - policies.yaml
  - roles.yaml
  - server-rbac.yaml
  - webhooks.yaml
