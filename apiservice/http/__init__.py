"""Connections, bodies, encodings and the limits on load."""
