"""What goes on throughout: a flow of Jobs, a queue that only changes, and readers of both."""

import contextlib
import http.client
import itertools
import random
import threading
import time
from typing import NamedTuple

from tests.chaos.etcd import JOB
from tests.support import objects
from tests.support.cluster import eventually
from tests.support.product import OUR_API, collection
from tests.support.team import is_running, is_true
from visibility.model import kinds
from visibility.sandbox.pods import RUN_SECONDS

# Each is a namespace, with a LocalQueue on the ClusterQueue of the same name.
TEAMS, PARKED = ("red", "blue"), "parked"
NOMINAL, BORROWING = 4, 2
CEILINGS = {("red",): 6, ("blue",): 6, TEAMS: 8, (PARKED,): 1}
"""The most CPUs that the Workloads of these namespaces may hold together."""

_MOST_UNFINISHED = 14
_STANDING, _PASSING = 20, 10


class Answer(NamedTuple):
    source: str
    queue: str
    asked_at: float
    answered_at: float
    status: int
    """0 if there was no answer."""
    total: int = 0
    items: tuple = ()
    """(name, position)"""


class Traffic:
    def __init__(self, rig, seed):
        self._rig, self._seed = rig, seed
        self._writing, self._reading = threading.Event(), threading.Event()
        self._errors = []
        self.submitted = []
        self.answers = []

    def __enter__(self):
        self._create_queues()
        for name in [f"standing{n}" for n in range(_STANDING)] + ["holder"]:
            self._create(objects.workload(name, 1 if name == "holder" else 2, namespace=PARKED))
        for source in self._rig.clients.keys() - {"admin"}:
            eventually(lambda s=source: self._ask(s, PARKED).total, _STANDING)
        self.began_at = time.monotonic()
        self._writers = [self._begin(self._writing, f) for f in (self._submit, self._churn)]
        self._readers = [
            self._begin(self._reading, self._read, source)
            for source in self._rig.clients.keys() - {"admin"}
        ]
        return self

    def __exit__(self, *exception):
        self._reading.set()
        self.stop_writing()
        for thread in self._readers:
            thread.join()

    def stop_writing(self):
        self._writing.set()
        for thread in self._writers:
            thread.join()

    def check(self):
        if self._errors:
            raise self._errors[0]

    def unfinished(self):
        jobs = self._rig.etcd.latest[JOB]
        return [key for key in self.submitted if not is_true(jobs.get(key) or {}, "Complete")]

    def wait_for_progress(self):
        """Until one more Job has been let in by the webhook, and one more has started."""
        submitted, running = len(self.submitted), self._running()
        eventually(lambda: self._running() - running, timeout=120)
        eventually(lambda: len(self.submitted) > submitted, timeout=120)

    def _running(self):
        return {key for key, job in self._rig.etcd.latest[JOB].copy().items() if is_running(job)}

    def _create_queues(self):
        quotas = {"default": {"cpu": {"nominalQuota": NOMINAL, "borrowingLimit": BORROWING}}}
        preemption = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
        spec = {"quotas": quotas, "cohortName": "all", "preemption": preemption}
        documents = [objects.flavor(), objects.priority_class("urgent", 10)]
        documents += [objects.cluster_queue(team, **spec) for team in TEAMS]
        documents += [objects.cluster_queue(PARKED, 1)]
        for name in (*TEAMS, PARKED):
            documents += [objects.namespace(name), objects.local_queue("lq", name, name)]
        for document in documents:
            self._create(document)

    def _begin(self, stop, steps, *arguments):
        """`steps` yields the seconds to pause."""

        def run():
            try:
                for pause in steps(*arguments):
                    if stop.wait(pause):
                        return
            except Exception as error:
                self._errors.append(error)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _submit(self):
        rng = random.Random(f"{self._seed} jobs")
        for number in itertools.count():
            while len(self.unfinished()) >= _MOST_UNFINISHED:
                yield 0.2
            team, priority = rng.choice(TEAMS), "urgent" if rng.random() < 0.1 else None
            template = objects.pod_template(
                rng.choice((1, 1, 2)), annotations={RUN_SECONDS: str(rng.randint(1, 4))}
            )
            name = f"job{number}"
            self._create(objects.job(name, namespace=team, priority=priority, template=template))
            self.submitted.append(f"{team}/{name}")
            yield 0.7

    def _churn(self):
        rng = random.Random(f"{self._seed} parked")
        for number in itertools.count():
            priority = rng.randint(-1, 1)
            self._create(objects.workload(f"w{number}", 2, namespace=PARKED, priority=priority))
            path = kinds.WORKLOAD.path(PARKED, f"w{number - _PASSING}")
            eventually(lambda p=path: self._rig.api.request("DELETE", p).status in (200, 404))
            yield 0.5

    def _create(self, document):
        """409 means that an earlier try has landed, though its answer was lost."""
        path = collection(document)
        eventually(
            lambda: self._rig.api.request("POST", path, document).status in (201, 409),
            timeout=120,
            interval=0.3,
        )

    def _read(self, source):
        for queue in itertools.cycle((PARKED, TEAMS[0], PARKED, TEAMS[1])):
            self.answers.append(self._ask(source, queue))
            yield 0.25

    def _ask(self, source, queue):
        path, asked_at = f"{OUR_API}/clusterqueues/{queue}/pendingworkloads", time.monotonic()
        status, total, items = 0, 0, ()
        with contextlib.suppress(OSError, http.client.HTTPException):
            response = self._rig.clients[source].request("GET", path)
            if (status := response.status) == 200:
                page = response.json()
                total = page["total"]
                items = [
                    (i["metadata"]["name"], i["positionInClusterQueue"]) for i in page["items"]
                ]
        return Answer(source, queue, asked_at, time.monotonic(), status, total, tuple(items))
