"""Watching `queuepositions`."""
