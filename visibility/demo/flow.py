"""Fills the demo's queues, keeps them filled, and takes everything away again."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable

from visibility.demo.board import Column, State, read_board, row_name
from visibility.demo.objects import DEMO_LABEL, DemoObjects
from visibility.demo.waiting import PATIENCE, is_passing, until
from visibility.kube.client import Client
from visibility.kube.errors import ApiError, ClusterError
from visibility.model.document import Document
from visibility.model.kinds import JOB, NAMESPACE, WORKLOAD, Kind

BACKLOG = 6
"""A queue is topped up while fewer Jobs than this wait in it."""
MOST_JOBS = 16
"""It never holds more unfinished Jobs than this, even if nothing suspends them."""

_JOBS_BEFORE_THE_EXAMPLE = 8
_TICK_SECONDS = 1.0


class Flow:
    def __init__(self, client: Client, scene: DemoObjects, check: Callable[[], None]) -> None:
        """`check` raises once a program that the demo needs has died."""
        self._client = client
        self._scene = scene
        self._check = check

    async def begin(self) -> None:
        """Returns once the example Job waits in a queue that has others in it."""
        scene = self._scene
        for kind, document in scene.objects():
            await self._create(kind, document)
        await self._submit_and_await(scene.notebook, State.STARTED)
        for queue in scene.namespaces_by_queue:
            for _ in range(_JOBS_BEFORE_THE_EXAMPLE):
                await self._create(JOB, scene.random_job(queue))
        await self._submit_and_await(scene.example, State.QUEUED)

    async def boards(self) -> AsyncIterator[list[Column]]:
        """A reading every second, for ever. A short outage only pauses it."""
        last_success = time.monotonic()
        while True:
            self._check()
            try:
                board = await read_board(self._client, self._scene)
                yield board
                for column in filter(needs_a_job, board):
                    await self._create(JOB, self._scene.random_job(column.queue))
                last_success = time.monotonic()
            except ClusterError as error:
                if not is_passing(error) or time.monotonic() - last_success > PATIENCE:
                    raise
            await asyncio.sleep(_TICK_SECONDS)

    async def remove(self) -> None:
        """Goes by this run's label, which also finds an object whose creation was interrupted.

        It waits for each kind to go, since only a running server releases the finalizers.
        """
        selector = {"labelSelector": f"{DEMO_LABEL}={self._scene.labels[DEMO_LABEL]}"}

        async def gone(path: str, params: dict[str, str]) -> bool:
            items = await self._client.items(path, params)
            for metadata in (item["metadata"] for item in items):
                if "deletionTimestamp" not in metadata:
                    options = {"propagationPolicy": "Background"}
                    await self._client.delete(f"{path}/{metadata['name']}", options)
            return not items

        async def clear(kind: Kind, namespace: str, params: dict[str, str]) -> None:
            goal = f"the demo's {kind.plural} to go"
            await until(lambda: gone(kind.path(namespace), params), goal, self._check)

        # Workloads have no label of ours, so they are known by their namespace.
        for namespace in await self._client.items(NAMESPACE.path(), selector):
            for kind in (JOB, WORKLOAD):
                await clear(kind, namespace["metadata"]["name"], {})
        places = [(kind, each["metadata"]["namespace"]) for kind, each in self._scene.objects()]
        for kind, name in reversed(dict.fromkeys(places)):
            if kind != NAMESPACE:
                await clear(kind, name, selector)
        await gone(NAMESPACE.path(), selector)

    async def _submit_and_await(self, job: Document, state: State) -> None:
        name = row_name(self._scene, job)

        async def accepted() -> bool:
            # The webhook's caBundle may be a moment behind the APIService's.
            try:
                await self._create(JOB, job)
            except ApiError as error:
                if error.reason != "AlreadyExists":
                    raise
            return True

        async def reached() -> bool:
            try:
                board = await read_board(self._client, self._scene)
            except ApiError as error:
                if error.code == 404:  # The server has yet to see the new queue.
                    return False
                raise
            return any(row.name == name for column in board for row in column.having(state))

        await until(accepted, f"Job {name} to be accepted", self._check)
        await until(reached, f"Job {name} to be {state}", self._check)

    async def _create(self, kind: Kind, document: Document) -> None:
        await self._client.create(kind.path(document["metadata"]["namespace"]), document)


def needs_a_job(column: Column) -> bool:
    waiting = len(column.having(State.SUBMITTED, State.QUEUED))
    return waiting < BACKLOG and waiting + len(column.having(State.STARTED)) < MOST_JOBS
