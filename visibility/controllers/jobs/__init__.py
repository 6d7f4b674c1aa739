"""The life of a batch/v1 Job: its Workload, its start, its stop."""
