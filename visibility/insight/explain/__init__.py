"""Why a Workload waits, and what would let it start. To add a reason, see scheduler/verdict.py."""
