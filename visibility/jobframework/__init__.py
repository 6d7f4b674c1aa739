"""Which jobs are queued, what may be done to them, and the Workload that stands for each.

A kind with a suspend field is held by that field, and needs only a declaration: to ship one, add it
to model/frameworks/shipped.yaml and to the roles in deploy/. Pods are held by a scheduling gate,
and so are the pods of the kinds that have no such field; that is in pods/.
"""
