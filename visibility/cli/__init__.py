"""The `visibility` and `kubectl queue` commands."""
