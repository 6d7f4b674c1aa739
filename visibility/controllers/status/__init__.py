"""Writes the statuses of queues and concurrency limits."""
