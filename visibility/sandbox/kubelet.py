"""A program that plays the kubelet of every Node: it reports on pods, and runs nothing."""

import asyncio
import contextlib
import logging
import math
import sys
import time

from visibility.kube.client import Client, connect
from visibility.kube.errors import ApiError, ClusterError
from visibility.kube.informers.watch import EventType, follow
from visibility.model.document import Document
from visibility.model.kinds import POD
from visibility.sandbox import pods

log = logging.getLogger(__name__)

_BOUND = {"fieldSelector": "spec.nodeName!="}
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
        self._deleted_at: float | None = None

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
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), pause)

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
            await self._report(pod, pods.status(pod, exit_code=1) | problem)
            return None

        now = time.monotonic()
        end, exit_code = self._started + behaviour.run_seconds, behaviour.exit_code
        if grace is not None:
            self._deleted_at = self._deleted_at or now
            stopped = self._deleted_at + min(behaviour.terminate_seconds, grace)
            end, exit_code = min((end, exit_code), (stopped, pods.EXIT_ON_SIGTERM))
        elif phase != "Running" or pods.is_ready(pod) != behaviour.ready:
            await self._report(pod, pods.status(pod, ready=behaviour.ready))
            return None
        if end > now:
            return None if math.isinf(end) else end - now
        await self._report(pod, pods.status(pod, exit_code=exit_code))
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


async def main(kubeconfig: str) -> None:
    """Keeps one worker for each pod that is bound to a Node."""
    writes = asyncio.Semaphore(_CONCURRENT_WRITES)
    workers: dict[str, tuple[PodWorker, asyncio.Task[None]]] = {}
    unlisted: set[str] = set()
    async with connect(kubeconfig) as client, asyncio.TaskGroup() as tasks:
        while True:
            async for event, pod, *_ in follow(client, POD.path(), _BOUND):
                uid = pod.get("metadata", {}).get("uid", "")
                if event is EventType.LISTING:
                    unlisted = set(workers)
                elif event is EventType.PUT and uid in workers:
                    unlisted.discard(uid)
                    workers[uid][0].update(pod)
                elif event is EventType.PUT:
                    worker = PodWorker(client, writes, pod)
                    workers[uid] = worker, tasks.create_task(worker.run())
                elif event is not EventType.BOOKMARK:
                    for gone in unlisted if event is EventType.LISTED else workers.keys() & {uid}:
                        workers.pop(gone)[1].cancel()


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    asyncio.run(main(sys.argv[1]))
