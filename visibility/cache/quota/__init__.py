"""Quota, and the Workloads that hold it."""
