"""Runs the scheduler on a cache, without consequence for the cluster."""
