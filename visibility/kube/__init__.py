"""The kubeconfig, as every client reads it. Nothing is imported here, so the plugin starts fast."""
