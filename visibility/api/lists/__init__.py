"""Selecting and paging, for every list."""
