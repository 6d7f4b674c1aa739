"""A program that plays the kubelet of every Node: it reports on pods, and runs nothing."""

import asyncio
import logging
import math
import sys
import time

from visibility.kube.client import Client, connect
from visibility.kube.errors import ApiError, ClusterError
from visibility.model.document import Document
from visibility.model.kinds import POD
from visibility.sandbox import pods

log = logging.getLogger(__name__)

_BOUND = {"fieldSelector": "spec.nodeName!="}
_WATCH_SECONDS = 300
_RETRY_SECONDS = 0.5
_CONCURRENT_WRITES = 16


class PodWorker:
    """Takes one pod through its life. Annotations are read anew whenever the pod changes."""

    def __init__(self, client: Client, writes: asyncio.Semaphore, pod: Document) -> None:
        self._client = client
        self._writes = writes
        self._pod = pod
        self._changed = asyncio.Event()
        self._started = time.monotonic()
        self._told_to_stop: float | None = None

    def update(self, pod: Document) -> None:
        self._pod = pod
        self._changed.set()

    async def run(self) -> None:
        while True:
            self._changed.clear()
            try:
                pause = await self._step(self._pod)
            except ClusterError as error:
                if isinstance(error, ApiError) and error.outdated:
                    pause = None
                else:
                    log.warning("pod %s: %s", self._pod["metadata"]["name"], error)
                    pause = _RETRY_SECONDS
            try:
                await asyncio.wait_for(self._changed.wait(), pause)
            except TimeoutError:
                continue

    async def _step(self, pod: Document) -> float | None:
        """Makes the write that is due, if any. Returns the seconds until the next one."""
        grace = pod["metadata"].get("deletionGracePeriodSeconds")
        phase = pod["status"].get("phase")
        if phase in ("Succeeded", "Failed"):
            if grace:
                await self._remove(pod)
            return None
        try:
            behaviour = pods.Behaviour.of(pod)
        except ValueError as error:
            problem = {"reason": "InvalidAnnotation", "message": str(error)}
            await self._report(pod, pods.ended_status(pod, 1) | problem)
            return None

        now = time.monotonic()
        end, exit_code = self._started + behaviour.run_seconds, behaviour.exit_code
        if grace is not None:
            self._told_to_stop = self._told_to_stop or now
            stopped = self._told_to_stop + min(behaviour.terminate_seconds, grace)
            end, exit_code = min((end, exit_code), (stopped, pods.EXIT_ON_SIGTERM))
        elif phase != "Running" or pods.is_ready(pod) != behaviour.ready:
            await self._report(pod, pods.running_status(pod, behaviour.ready))
            return None
        if end > now:
            return None if math.isinf(end) else end - now
        await self._report(pod, pods.ended_status(pod, exit_code))
        return None

    async def _report(self, pod: Document, status: Document) -> None:
        metadata = pod["metadata"]
        async with self._writes:
            await self._client.patch(
                POD.path(metadata["namespace"], metadata["name"], "status"),
                {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status},
            )

    async def _remove(self, pod: Document) -> None:
        metadata = pod["metadata"]
        async with self._writes:
            await self._client.delete(
                POD.path(metadata["namespace"], metadata["name"]),
                {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}},
            )


class Kubelet:
    """Keeps one worker for each pod that is bound to a Node."""

    def __init__(self, client: Client, tasks: asyncio.TaskGroup) -> None:
        self._client = client
        self._tasks = tasks
        self._writes = asyncio.Semaphore(_CONCURRENT_WRITES)
        self._workers: dict[str, tuple[PodWorker, asyncio.Task[None]]] = {}

    async def run(self) -> None:
        while True:
            try:
                await self._watch(await self._list())
            except ClusterError as error:
                log.warning("listing pods again: %s", error)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _list(self) -> str:
        gone = set(self._workers)
        async for page in self._client.pages(POD.path(), _BOUND):
            version: str = page["metadata"]["resourceVersion"]
            for pod in page["items"]:
                gone.discard(pod["metadata"]["uid"])
                self._update(pod)
        for uid in gone:
            self._forget(uid)
        return version

    async def _watch(self, version: str) -> None:
        params = {"watch": "true", "resourceVersion": version, **_BOUND}
        params["timeoutSeconds"] = str(_WATCH_SECONDS)
        async for event in self._client.stream(POD.path(), params, _WATCH_SECONDS + 10):
            if event["type"] == "DELETED":
                self._forget(event["object"]["metadata"]["uid"])
            elif event["type"] != "ERROR":
                self._update(event["object"])

    def _update(self, pod: Document) -> None:
        uid = pod["metadata"]["uid"]
        if uid in self._workers:
            self._workers[uid][0].update(pod)
        else:
            worker = PodWorker(self._client, self._writes, pod)
            self._workers[uid] = worker, self._tasks.create_task(worker.run())

    def _forget(self, uid: str) -> None:
        if entry := self._workers.pop(uid, None):
            entry[1].cancel()


async def main(kubeconfig: str) -> None:
    async with connect(kubeconfig) as client, asyncio.TaskGroup() as tasks:
        await Kubelet(client, tasks).run()


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    asyncio.run(main(sys.argv[1]))
