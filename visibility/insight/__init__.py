"""Reasons, suggestions and previews, all by asking `admission`."""
