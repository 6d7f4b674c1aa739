# Two of these four Jobs run at a time. Apply it in any namespace: it needs no queue.
apiVersion: policy.queue-visibility.dev/v1
kind: ConcurrencyLimit
metadata:
  name: exports
spec:
  selector:
    matchLabels:
      app: export
  maxRunning: 2
---
apiVersion: batch/v1
kind: Job
metadata:
  name: export-1
  labels:
    app: export
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: "busybox:1.37", command: [sleep, "30"]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: export-2
  labels:
    app: export
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: "busybox:1.37", command: [sleep, "30"]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: export-3
  labels:
    app: export
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: "busybox:1.37", command: [sleep, "30"]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: export-4
  labels:
    app: export
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: "busybox:1.37", command: [sleep, "30"]}
