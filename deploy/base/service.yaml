apiVersion: v1
kind: Service
metadata:
  name: queue-visibility
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
  annotations:
    # A server started in another mode refuses to run.
    queue-visibility.dev/mode: admit
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: queue-visibility
  ports:
    - name: https
      port: 443
      targetPort: https
