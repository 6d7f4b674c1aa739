"""Runs the scheduler as things change, and stores its decisions."""
