"""Positions, reasons, suggestions, previews and estimates, worked out from the cache."""
