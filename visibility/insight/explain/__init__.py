"""Why a Workload waits, and what would let it start."""
