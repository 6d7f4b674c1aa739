"""When a waiting Workload will start. See docs/concepts/estimates.md."""
