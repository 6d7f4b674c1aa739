"""Runs the scheduler on a snapshot, without consequence for the cluster."""
