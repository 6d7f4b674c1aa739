"""Whether a Workload's pods fit on the nodes. docs/concepts/placement.md has the rules.

assigner.py is the way in from `decide`. attempts.py finds the room for each pod set, results.py
memoizes each answer, and run.py works it out with filters.py, spread.py and node_pools.py.
"""
