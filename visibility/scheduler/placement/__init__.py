"""Whether a Workload's pods fit on the nodes. docs/concepts/placement.md has the rules."""
