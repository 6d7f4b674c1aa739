# The templates hold no copy of the manifests: they read the folders beside this file.
apiVersion: v2
name: queue-visibility
description: Queue positions, reasons and start times for Kubernetes batch Jobs.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
