# Not complete by itself: use ../admit or ../observe.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - apiservice.yaml
  - config.yaml
  - deployment.yaml
  - disruption-budget.yaml
  - flow-control.yaml
  - namespace.yaml
  - roles.yaml
  - server-rbac.yaml
  - service.yaml
