"""Indexes and counts of everything that has a QueuePosition."""
