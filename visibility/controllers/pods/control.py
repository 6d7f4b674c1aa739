"""The writes to queued pods. Each succeeds only on the pod that it was decided for."""

import asyncio
from collections.abc import Awaitable, Iterable

from visibility.controllers.context import LeaderContext
from visibility.controllers.workqueue import NotYetError
from visibility.jobframework.pods import documents
from visibility.jobframework.pods.group import PodGroup
from visibility.jobframework.pods.queued_pod import QueuedPod
from visibility.kube.errors import ApiError
from visibility.kube.writes import difference, set_finalizer, update
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.kueue.catalog import Flavor
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key

_WRITERS = 16


class PodControl:
    def __init__(self, leader: LeaderContext) -> None:
        self._leader = leader
        self._client = leader.client
        self._writers = asyncio.Semaphore(_WRITERS)
        self._ungated: dict[Key, set[str]] = {}

    def is_behind(self, key: Key, group: PodGroup | None) -> bool:
        """Whether the watch still shows a pod as gated whose place we have given to it."""
        ungated = self._ungated.pop(key, None)
        if ungated and group and any(p.suspended and p.uid in ungated for p in group.members):
            self._ungated[key] = ungated
        return key in self._ungated

    async def read(self, pod: QueuedPod) -> Document:
        """Fetches a pod's document, which is not kept in memory."""
        document = await self._client.get(kinds.POD.path(*pod.key))
        if document["metadata"]["resourceVersion"] != pod.resource_version:
            raise NotYetError
        return document

    async def ungate(
        self,
        group: PodGroup,
        workload: Workload,
        places: Iterable[tuple[QueuedPod, str]],
        flavors: list[Flavor],
    ) -> None:
        async def one(pod: QueuedPod, pod_set: str) -> None:
            document = await self.read(pod)
            started = documents.ungated(document, group, workload, given[pod_set], flavors)
            await update(self._client, kinds.POD, pod, difference(document, started))
            self._ungated.setdefault(group.key, set()).add(pod.uid)
            self._report(pod, "Started", f"Admitted as {workload.name}")

        given = {each.name: workload.assignment(each) for each in workload.pod_sets}
        await self._all(one(*place) for place in places)

    async def delete(self, pods: Iterable[QueuedPod], reason: str, why: str) -> None:
        async def one(pod: QueuedPod) -> None:
            await self._client.delete(kinds.POD.path(*pod.key), {"preconditions": {"uid": pod.uid}})
            self._report(pod, reason, why)

        await self._all(map(one, pods))

    async def detach(self, pods: Iterable[QueuedPod]) -> None:
        async def one(pod: QueuedPod) -> None:
            await update(self._client, kinds.POD, pod, documents.detached())
            why = f"Workload {pod.group} has no place for it, so it is queued by itself"
            self._report(pod, "Detached", why)

        await self._all(map(one, pods))

    async def unfinalize(self, pods: Iterable[QueuedPod]) -> None:
        await self._all(
            set_finalizer(self._client, kinds.POD, pod, False, names.POD_FINALIZER) for pod in pods
        )

    async def release(self, pods: Iterable[QueuedPod]) -> None:
        async def one(pod: QueuedPod) -> None:
            await update(self._client, kinds.POD, pod, documents.released(await self.read(pod)))
            if pod.is_gated:
                self._report(pod, "Released", "No queue holds it now")

        await self._all(map(one, pods))

    def _report(self, pod: QueuedPod, reason: str, message: str) -> None:
        # One large group must not crowd out the Events of everybody else.
        self._leader.events.record(kinds.POD, pod, reason, message, minor=bool(pod.group))

    async def _all(self, writes: Iterable[Awaitable[None]]) -> None:
        """Lets every write finish, and then raises the first failure."""

        async def work() -> None:
            for write in remaining:
                try:
                    async with self._writers:
                        await write
                except Exception as error:
                    if not (isinstance(error, ApiError) and error.code == 404):
                        failures.append(error)

        remaining, failures = iter(writes), list[Exception]()
        await asyncio.gather(*(work() for _ in range(_WRITERS)))
        if failures:
            raise failures[0]
