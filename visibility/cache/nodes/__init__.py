"""Nodes, their pods, and the pods that admitted Workloads have yet to create."""
