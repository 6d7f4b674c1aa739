"""The kinds that can be queued, as data: the format of a declaration, and those that we ship."""
