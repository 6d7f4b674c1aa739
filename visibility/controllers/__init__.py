"""Everything that writes: the admission loop, Jobs, statuses and the webhook."""
