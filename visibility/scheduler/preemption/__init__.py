"""Choosing the Workloads to evict, with one module for each strategy."""
