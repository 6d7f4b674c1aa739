"""Small frozen records, parsed once from API objects."""
