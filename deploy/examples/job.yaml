# Run `kubectl create -f` on this three times: two Jobs start, and the third waits.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: nap-
  namespace: team
  labels:
    kueue.x-k8s.io/queue-name: main
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: nap
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: 2, memory: 64Mi}
