"""What has happened to each Workload."""
