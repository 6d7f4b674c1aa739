"""A Workload's life apart from getting quota: checks, evictions and requeueing."""
