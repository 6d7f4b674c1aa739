# Asks for 6 CPUs, and would rather start with as few as 1 than wait. The example queue has 4.
apiVersion: batch/v1
kind: Job
metadata:
  name: render
  namespace: team
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    queue-visibility.dev/min-requests: cpu=1
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: render
          image: busybox:1.37
          command: [sh, -c, 'echo "rendering on $MILLICORES millicores"; sleep 60']
          env:
            - name: MILLICORES  # What it really got.
              valueFrom:
                resourceFieldRef: {resource: requests.cpu, divisor: 1m}
          resources:
            requests: {cpu: 6, memory: 64Mi}
