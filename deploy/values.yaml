# admit: be the queueing system. observe: run read-only beside Kueue.
mode: admit

# Required. No image is published: build one from the Dockerfile.
image: ""
imagePullSecrets: []

replicas: 2
# These are merged into what base/deployment.yaml has.
resources: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podAnnotations: {}

# The control plane must reach this port of the pods. Private clusters often allow only 443 and 10250.
port: 8082
# For a control plane that cannot reach pods, as with some overlay networks. The namespace must allow it.
hostNetwork: false

flowControl:
  # A priority level and FlowSchemas that keep readers from crowding out other requests.
  enabled: true

# The server's settings, such as `placement: {enabled: true}`. While this is empty, Helm leaves the
# content of ConfigMap `config` to you.
settings: {}

certManager:
  # Have cert-manager issue the serving certificate. Otherwise the server makes its own.
  enabled: false
  # Such as {kind: ClusterIssuer, name: company}. While empty, a self-signing Issuer is added.
  issuerRef: {}

monitoring:
  # A ServiceMonitor, a PrometheusRule and a Grafana dashboard.
  enabled: false
  # For the first two, if your Prometheus selects them by label.
  labels: {}
  # The {namespace, name} of another ServiceAccount that may read /metrics. The ServiceMonitor has its own.
  serviceAccount: {}

uninstall:
  # What `helm uninstall` does while Jobs are waiting. refuse: fail, and remove nothing.
  # keep: leave them suspended. release: start them all, regardless of quota.
  waitingJobs: refuse
