"""Keeps quota for the first Workload that waits for it, and lets others use it until then.

    passing.py    whether a Workload may start in spite of the reservations
    planning.py   the earliest time at which a Workload will fit
    reserving.py  who has a ClusterQueue's reservation, and when that changes

A promise holds because nothing is admitted that would still need the reserved quota at the promised
time. The exceptions are a higher priority in the same ClusterQueue, and another ClusterQueue's own
nominal quota, which no reservation may withhold.

A preemptor that has begun yields only to promises, and none is made while it waits. Otherwise the
room that its victims leave could bring a reservation forward, which would turn the preemptor away;
the victims would return, and be evicted again for ever.
"""
