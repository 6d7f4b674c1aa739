# For the Prometheus Operator, and a Grafana that loads dashboards from labelled ConfigMaps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - scraper.yaml
  - servicemonitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: queue-visibility-dashboard
    namespace: queue-visibility
    files:
      - queue-visibility.json=dashboard.json
    options:
      disableNameSuffixHash: true
      labels:
        app.kubernetes.io/name: queue-visibility
        grafana_dashboard: "1"
