"""Queues Pods through a scheduling gate: single ones, groups, and those of a parent."""
