"""Records of Kubernetes's own kinds: pods, their templates and requests, and nodes."""
