apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: queue-visibility
  namespace: queue-visibility
  labels:
    app.kubernetes.io/name: queue-visibility
spec:
  groups:
    - name: queue-visibility
      rules:
        - alert: QueueHeadStuck
          # A queue that an admin has stopped is not stuck. Raise the two hours if Jobs run longer.
          expr: max by (cluster_queue) (queue_visibility_head_stalled_seconds{reason!="Suspended"}) > 2 * 3600
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: Nothing in ClusterQueue {{ $labels.cluster_queue }} has got quota for two hours.
            description: Run `kubectl get clusterqueuesummaries {{ $labels.cluster_queue }} -o yaml` to see its head, and what blocks that.
        - alert: QueueSnapshotStale
          expr: queue_visibility_snapshot_staleness_seconds > 30
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: Replica {{ $labels.instance }} has lost track of the cluster.
            description: It answers queue reads with 503, and admits nothing. Its log names the watch that fails.
        - alert: QueueHasNoLeader
          # Also when no replica can be scraped.
          expr: absent(queue_visibility_leader == 1)
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: No replica of Queue Visibility holds the Lease.
            description: In admit mode, no Job starts. Run `visibility doctor`.
        - alert: QueueSettingsInvalid
          expr: min(queue_visibility_settings_valid) == 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: The stored settings of Queue Visibility are refused.
            description: The last good ones stay; if none are known, nothing is admitted. Run `kubectl -n queue-visibility describe configmap config`.
        - alert: QueueRecordsNotStored
          expr: min(queue_visibility_records_database_up) == 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: A replica of Queue Visibility cannot store records.
            description: Admission goes on. Records of deleted Jobs are lost once 20,000 wait. The server's log says why.
