apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Deleting a CRD deletes every queue or Workload of its kind, so GitOps tools must not prune one.
commonAnnotations:
  argocd.argoproj.io/sync-options: Prune=false,Delete=false
  kustomize.toolkit.fluxcd.io/prune: disabled
resources:
  - admissionchecks.yaml
  - clusterconcurrencylimits.yaml
  - clusterqueues.yaml
  - cohorts.yaml
  - concurrencylimits.yaml
  - localqueues.yaml
  - resourceflavors.yaml
  - topologies.yaml
  - workloadpriorityclasses.yaml
  - workloads.yaml
