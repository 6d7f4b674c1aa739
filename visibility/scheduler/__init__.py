"""Decides which Workload starts, on which flavors, and at whose expense.

scheduler.py picks a cohort tree, cycle.py takes the head of each of its ClusterQueues,
entries.py orders them, and decide.py gives each a Verdict, with the help of flavors/, preemption/
and placement/.
"""
