"""Talking to kube-apiserver. It imports nothing, so that the plugin starts fast."""
