"""A small blocking Kubernetes client that finds and reaches a cluster as kubectl does."""
