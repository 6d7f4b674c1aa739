"""The web page, and the loopback server that gives it the user's view of the cluster."""
