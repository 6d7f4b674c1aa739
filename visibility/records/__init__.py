"""The records of Workloads that have finished or were deleted, kept in SQL."""
