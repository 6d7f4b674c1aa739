"""Queue positions for Kubernetes batch Jobs, and the admission loop that produces them."""
