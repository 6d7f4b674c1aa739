"""`visibility` with a bug for each check to find: `make chaos ARGS=--broken`."""

from visibility.cache import store
from visibility.cache.table import Table
from visibility.cli.admin import main
from visibility.controllers.jobs.reconciler import JobReconciler
from visibility.kube.informers import informers
from visibility.model.kueue import queues


def answer_whatever_is_known():
    informers.Informers.fresh = property(lambda self: True)


def miss_a_deletion():
    remove = Table.remove
    Table.remove = lambda self, key: None if key[1] == "w3" else remove(self, key)


def forget_a_job():
    enqueue = JobReconciler.enqueue

    async def unless_forgotten(self, job):
        return job.name != "job3" and await enqueue(self, job)

    JobReconciler.enqueue = unless_forgotten


def misread_quota():
    parse = queues.parse_cluster_queue

    def generously(document):
        if document["spec"].get("cohortName"):
            document["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] = 5
        return parse(document)

    store.parse_cluster_queue = generously


if __name__ == "__main__":
    for bug in (answer_whatever_is_known, miss_a_deletion, forget_a_job, misread_quota):
        bug()
    main()
