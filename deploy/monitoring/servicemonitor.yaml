apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: queue-visibility
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: queue-visibility
  endpoints:
    - port: https
      scheme: https
      interval: 30s
      # Prometheus's service account needs `get` on the non-resource URL /metrics.
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        serverName: queue-visibility.queue-visibility.svc
        ca:
          secret:
            name: certificate
            key: ca.crt
