"""What the plugin asks the cluster."""
