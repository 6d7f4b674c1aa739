"""Moves Workloads through their life."""
