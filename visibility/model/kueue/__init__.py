"""Records of Workloads and queues, and of the small objects that they refer to."""
