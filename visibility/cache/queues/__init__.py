"""Pending Workloads: in order for readers, and in groups for the scheduler."""
