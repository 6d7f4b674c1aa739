"""Topology-aware scheduling: which domains a pod set gets. See docs/concepts/topology.md.

It is a part of placement/, which comes here for a pod whose requirements have a topology.

    domains.py      a flavor's nodes as a tree of domains, and the room in each
    assignment.py   which of them get how many pods
    run.py          the two as one placement, with spread constraints
    assigned.py     the room that stored assignments take
    replacement.py  a new place for the pods of a node that has failed
    ranks.py        which gated pod goes to which of its domains
"""
