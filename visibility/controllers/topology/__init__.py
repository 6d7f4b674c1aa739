"""Makes the pods of admitted Workloads follow their topology assignments."""
