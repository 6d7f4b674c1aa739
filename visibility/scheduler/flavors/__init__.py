"""Choosing a flavor for each resource of each pod set."""
