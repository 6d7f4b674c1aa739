"""Turns Kueue's v1beta1 manifests and Configuration into v1beta2."""
