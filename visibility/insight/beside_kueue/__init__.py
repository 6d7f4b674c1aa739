"""Observe mode: where Kueue decides otherwise than we would, and what we then say."""
