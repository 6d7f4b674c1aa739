"""Which jobs are queued, what may be done to them, and the Workload that stands for each."""
