"""The server's only door to kube-apiserver."""
