"""Putting deploy/ into a cluster, and taking it out again."""
