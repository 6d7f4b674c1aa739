"""The life of a job of any kind: its Workload, its start, its stop."""
