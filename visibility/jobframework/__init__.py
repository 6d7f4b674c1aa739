"""Which jobs are queued, what may be done to them, and the Workload that stands for each.

To add a kind (tests/jobframework/test_another_kind.py has one with two pod sets):
1. Subclass `job.Job` as batch_job.py does. List it in registry.py, and its module in the
   `protected_modules` of pyproject.toml.
2. Put its Kind in `OPTIONAL` (model/kinds.py), or a cluster without its CRD never gets in sync.
3. Name it wherever deploy/ names `jobs`: the server's, the users' and the uninstaller's roles, both
   webhook configurations, and policies.yaml. Its controller needs the right to create Workloads
   if it makes child Jobs.
The plugin, the dashboard and placement's per-pod labels (model/core) still know only batch/v1.
"""
