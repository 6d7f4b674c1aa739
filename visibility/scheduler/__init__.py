"""Decisions: which Workload starts, on which flavors, and at whose expense."""
