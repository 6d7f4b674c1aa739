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
      authorization:
        credentials: {name: queue-visibility-scraper, key: token}
      tlsConfig:
        serverName: queue-visibility.queue-visibility.svc
        ca:
          secret:
            name: certificate
            key: ca.crt
