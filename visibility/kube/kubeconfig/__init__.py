"""The one kubeconfig loader, for the blocking client and the asynchronous one."""
