"""Which jobs are queued, what may be done to them, and the Workload that stands for each.

To add a kind, subclass `job.Job` as `batch_job` does and list it in `registry`. Then give the
server's role and both webhook configurations a rule for it.
"""
