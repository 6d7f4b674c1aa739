apiVersion: apps/v1
kind: Deployment
metadata:
  name: queue-visibility
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  replicas: 2
  strategy:
    # An unavailable APIService stalls every namespace deletion, so never run short.
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: queue-visibility
  template:
    metadata:
      labels:
        app.kubernetes.io/name: queue-visibility
    spec:
      serviceAccountName: queue-visibility
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: queue-visibility
      securityContext:
        # The image names a user. OpenShift assigns another, and refuses a pod that names one.
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      volumes:
        # The embedded records.
        - {name: data, emptyDir: {}}
      containers:
        - name: server
          image: queue-visibility
          args: [serve, --mode=admit, --bind-address=0.0.0.0, --port=8082, --data-dir=/data]
          volumeMounts:
            - {name: data, mountPath: /data}
          # So that `visibility doctor` can say why it exited.
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - name: https
              containerPort: 8082
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Keeps answering until kube-apiserver has seen the endpoint go.
            preStop:
              sleep: {seconds: 5}
          # No memory limit: memory grows with the backlog, and a restart would not shrink that.
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
