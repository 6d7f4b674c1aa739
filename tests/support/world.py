"""The pure core on a virtual clock, over a dict of documents in place of kube-apiserver.

Every decision is rendered, stored and parsed again, so a restart sees only what a real one would.
"""

import itertools
import random
from operator import attrgetter

from tests.support import objects
from tests.support.objects import merged
from visibility.cache.cache import Cache
from visibility.jobframework import documents
from visibility.jobframework.adapters.batch_job import BatchJob
from visibility.jobframework.job_workload import job_priority, stands_for, with_progress
from visibility.model import names
from visibility.model.core.nodes import parse_node, parse_node_pool
from visibility.model.core.pods import parse_pod
from visibility.model.kueue.workload_codec import status_patch
from visibility.model.meta import key_of
from visibility.model.names import Mode
from visibility.model.settings import parse_settings
from visibility.model.steps import run_to_end
from visibility.model.times import format_micros, format_time
from visibility.scheduler.decide import decide, request_in
from visibility.simulation.simulation import Simulation
from visibility.workload import transitions
from visibility.workload.lifecycle import advance, explain

_NODE_KINDS = {
    "Node": (attrgetter("nodes"), parse_node),
    "NodePool": (attrgetter("pools"), parse_node_pool),
    "Pod": (attrgetter("pods"), parse_pod),
}


def table_of(cache, kind):
    """The parser and the table for the name of a kind."""
    if kind in _NODE_KINDS:
        table, parse = _NODE_KINDS[kind]
        return parse, table(cache.node_cache)
    registered = next(found for each, found in cache.store.kinds.items() if each.name == kind)
    return registered.parse, registered.table


class World:
    def __init__(self, *documents, mode=Mode.ADMIT, settings="", seed=0):
        self.now = 1_800_000_000.0
        self.documents = {}
        self.slow_pods = False
        """If set, an evicted Job keeps its quota until `stop_pods`."""
        self._mode = mode
        self._on_step = lambda outcome: None
        self._settings = parse_settings(settings)[0]
        self._random = random.Random(seed)
        self._versions = itertools.count(1)
        self.restart()
        self.create(*documents)

    @classmethod
    def with_queue(cls, cpu=1, *, settings="", **spec):
        """ClusterQueue `cq` and LocalQueue `ns/lq`."""
        queue = objects.cluster_queue(cpu=cpu, **spec)
        basics = (objects.namespace("ns"), objects.flavor(), objects.local_queue())
        return cls(*basics, queue, settings=settings)

    def restart(self):
        self.cache = self.fresh_cache()
        self.snapshot, self.store = self.cache.snapshot, self.cache.store
        self.simulation = Simulation(self.snapshot, write=self._write_cycle)

    @property
    def scheduler(self):
        return self.simulation.scheduler

    def fresh_cache(self):
        """What another replica would hold, having seen the objects in some other order."""
        cache, stored = Cache(self._mode, lambda: self.now), list(self.documents.values())
        cache.configure(self._settings)
        self._random.shuffle(stored)
        for document in stored:
            self._feed(cache, document)
        run_to_end(cache.reindex_slots())
        see_nodes(cache)
        return cache

    def configure(self, settings):
        self._settings = parse_settings(settings)[0]
        self.cache.configure(self._settings)
        see_nodes(self.cache)

    def create(self, *documents):
        for document in documents:
            defaults = {
                "uid": f"{self._random.getrandbits(64):016x}",
                "creationTimestamp": format_time(self.now),
            }
            self._store(document | {"metadata": defaults | document["metadata"]})
        see_nodes(self.cache)

    def patch(self, kind, name, merge):
        key = self._key(kind, name)
        self._store(merged(self.documents[kind, *key], merge))
        see_nodes(self.cache)
        if kind == "Job":
            self._follow_job(self.store.jobs["batch/job", *key])

    def delete(self, kind, name):
        key = self._key(kind, name)
        del self.documents[kind, *key]
        table_of(self.cache, kind)[1].remove(key)
        see_nodes(self.cache)

    def submit(self, *documents):
        """Creates each Workload or Job a second after the last, and lets things settle."""
        for document in documents:
            self.now += 1
            if document["kind"] == "Job":
                self.queue_job(document)
            else:
                self.create(document)
            self.settle()

    def complete(self, name):
        workload = self[name]
        self.write(workload, transitions.finish(workload, "Succeeded", "", self.now))

    def finish(self, name):
        self.complete(name)
        self.settle()

    def wait(self, seconds):
        self.now += seconds
        self.settle()

    def stop_pods(self, *names):
        for workload in map(self.__getitem__, names):
            self.write(workload, transitions.release(workload, self.now))

    def settle(self, on_step=lambda outcome: None):
        for _ in range(200):
            run_to_end(self.cache.reindex_slots())
            if not (self._tend() | self._schedule(on_step)):
                return
        raise AssertionError("it never comes to rest")

    def write(self, old, new):
        """Returns whether anything changed."""
        if new.active != old.active:
            merge = {"spec": {"active": new.active}}
        elif status := status_patch(old, self._carried(old, new)):
            merge = {"status": status}
        else:
            return False
        self._store(merged(self.documents["Workload", *old.key], merge))
        return True

    def _carried(self, old, new):
        """In observe mode the writer stands for Kueue, which keeps no timeline."""
        return self.cache.timelines.carried(old, new) if self._mode is Mode.ADMIT else new

    def __getitem__(self, name):
        """A Workload by `name` or `namespace/name`: its own, or its Job's."""
        key = self._key("Workload", name)
        job = self.store.jobs.get(("batch/job", *key))
        return self.store.workloads[job.workload_key if job else key]

    def pending(self, queue="cq"):
        return [name_of(workload) for workload, _, _ in self.cache.order.queues[queue].walk(0)]

    def admitted(self):
        return sorted(name_of(w) for w in self.store.workloads.values() if w.admitted)

    def start_patch(self, workload):
        """The Job as starting it would leave it."""
        document = self.documents["Job", workload.namespace, workload.owner.name]
        originals = self.documents["Workload", *workload.key]["spec"]["podSets"]
        flavors = [self.store.flavors.named(name) for name in workload.admission.flavors]
        return documents.started(BatchJob.parse(document), document, workload, originals, flavors)

    def queue_job(self, document):
        stamp = {names.SUBMITTED_AT_ANNOTATION: format_micros(int(self.now * 1e6))}
        defaults = {"template": {"metadata": {}}, "suspend": True}
        self.create(merged(document, {"metadata": {"annotations": stamp}, "spec": defaults}))
        key = key_of(document)
        job, stored = self.store.jobs["batch/job", *key], self.documents["Job", *key]
        priority = documents.priority_fields(*job_priority(self.cache.snapshot, job))
        self.create(documents.new_workload(job, job.templates(stored), priority))

    def _follow_job(self, job):
        workload = self.store.workloads[job.workload_key]
        if workload.reservation:
            self.write(workload, with_progress(workload, job, self.now))
        elif not stands_for(workload, job):
            fields = documents.requested_fields(job, job.templates(self.documents["Job", *job.key]))
            self.patch("Workload", "/".join(workload.key), fields)

    def _tend(self):
        changed = False
        for workload in list(self.store.workloads.values()):
            after = advance(self.cache.snapshot, workload, self.now).workload
            if after == workload:
                after = explain(self.cache.snapshot, workload, self.now)
            stopping = workload.job_uid and workload.evicted and workload.reservation
            if after == workload and stopping and not self.slow_pods:
                after = transitions.release(workload, self.now)
            changed |= self.write(workload, after)
        return changed

    def _schedule(self, on_step):
        self.simulation.clock.now, self._on_step = self.now, on_step
        for steps in range(10_000):
            if self.scheduler.idle:
                return steps > 0
            run_to_end(self.simulation.cycle())
        raise AssertionError("the scheduler never comes to rest")

    def _write_cycle(self, result):
        self._on_step(result)
        for old, new in result.changes:
            self.write(old, new)
        self.save_penalties()

    def save_penalties(self):
        while self.snapshot.unsaved_penalties:
            key, penalties = self.snapshot.unsaved_penalties.popitem()
            penalties.update(dict(self.store.local_queues[key].consumed))
            self.set_consumed("/".join(key), {r: f"{nanos}n" for r, nanos in penalties.items()})

    def set_consumed(self, local_queue, consumed):
        sharing = {"admissionFairSharingStatus": {"consumedResources": consumed}}
        self.patch("LocalQueue", local_queue, {"status": {"fairSharing": sharing}})

    def _store(self, document):
        metadata = document["metadata"] | {"resourceVersion": str(next(self._versions))}
        document = document | {"metadata": metadata}
        self.documents[document["kind"], *key_of(document)] = document
        self._feed(self.cache, document)

    @staticmethod
    def _feed(cache, document):
        parse, table = table_of(cache, document["kind"])
        table.put(parse(document))

    @staticmethod
    def _key(kind, name):
        if "/" in name:
            return tuple(name.split("/"))
        namespaced = ("Workload", "Job", "LocalQueue", "LimitRange", "ConcurrencyLimit", "Pod")
        return ("ns" if kind in namespaced else "", name)


def see_nodes(cache):
    """What the server does twice a second."""
    run_to_end(cache.apply_node_changes())
    cache.know_nodes(cache.store.needs_nodes)


def name_of(workload):
    """Its Job's name if it has one; with the namespace unless that is `ns`."""
    name = workload.owner.name if workload.owner else workload.name
    return name if workload.namespace == "ns" else f"{workload.namespace}/{name}"


def verdict_on(snapshot, queue, workload):
    return decide(snapshot, queue, request_in(snapshot, queue, workload))
