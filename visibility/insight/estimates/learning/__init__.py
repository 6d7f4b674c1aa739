"""What is learned from finished Workloads and from earlier estimates."""
