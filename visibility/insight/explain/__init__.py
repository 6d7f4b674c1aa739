"""Why a Workload waits, and what would let it start.

A new reason is named in scheduler/verdict.py, which lists the steps, and given in one place:
- as a `Blocker` from scheduler/decide.py, if it depends on quota, flavors, nodes or limits.
  scheduler/flavors/assigner.py ranks those that rule out a flavor, in `_SEVERITY`;
- from workload/obstacles.py, if it keeps the scheduler from looking at the Workload. List it in
  `_PASSING_REASONS` of workload/lifecycle.py, which clears it afterwards;
- as a `Cause` from reasons.py here, if it only explains and has no effect on admission.
The API, the metrics, the plugin and the dashboard show it with no further change.
"""
