"""Whether a Workload's pods fit on the nodes. docs/concepts/placement.md has the rules.

assigner.py is the way in from `decide`, and workload.py takes its pod sets in turn. attempts.py
finds the room for each, results.py memoizes each answer, and run.py works it out with filters.py,
spread.py and node_pools.py. In a flavor with a Topology, ../topology/ takes run.py's place.
"""
