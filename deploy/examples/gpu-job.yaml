# Two pods of 4 GPUs, for at most an hour. Create it in a namespace of teams.yaml.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: train-
  labels:
    kueue.x-k8s.io/queue-name: main
spec:
  parallelism: 2
  completions: 2
  activeDeadlineSeconds: 3600
  template:
    metadata:
      annotations:
        sandbox.queue-visibility.dev/run-seconds: "600"  # Only the sandbox reads this.
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}
