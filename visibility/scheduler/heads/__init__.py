"""Finds each ClusterQueue's head without asking again what is known not to fit.

Waiting Workloads with equal requests form an equivalence class, across LocalQueues. A class whose
verdict is not viable waits for conditions, one of which must come true before it can be: so much
free in a flavor, a slot, a borrower to evict. Nothing is woken when quota is freed. Instead the
next cycle asks for the best class whose condition holds, again and again until none does.

    conditions.py  what a verdict has to wait for
    wait_list.py   the classes that wait for one condition
    queue.py       the classes of one ClusterQueue, in order
    cohort.py      the queues and wait lists of one cohort tree
    heads.py       all trees, kept in step with the snapshot's events
"""
