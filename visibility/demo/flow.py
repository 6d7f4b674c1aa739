"""Fills the demo's queues, keeps them filled, and takes everything away again."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from visibility.demo.board import Column, State, read_board, row_name
from visibility.demo.objects import DEMO_LABEL, DemoObjects
from visibility.demo.waiting import TIMEOUT, is_transient, until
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


@dataclass
class Flow:
    """Keeps the Jobs coming. `check` raises once a program that the demo needs has died."""

    client: Client
    objects: DemoObjects
    check: Callable[[], None]

    async def begin(self) -> None:
        """Creates the objects, and returns once the example Job waits among others."""
        objects = self.objects
        for kind, document in objects.setup():
            await self._create(kind, document)
        await self._submit_and_await(objects.notebook, State.STARTED)
        for queue in objects.namespaces_by_queue:
            for _ in range(_JOBS_BEFORE_THE_EXAMPLE):
                await self._create(JOB, objects.random_job(queue))
        await self._submit_and_await(objects.example, State.QUEUED)

    async def boards(self) -> AsyncIterator[list[Column]]:
        """Reads the board and tops up the queues every second. A short outage only pauses it."""
        last_success = time.monotonic()
        while True:
            self.check()
            try:
                board = await read_board(self.client, self.objects)
                yield board
                for column in filter(needs_a_job, board):
                    await self._create(JOB, self.objects.random_job(column.queue))
                last_success = time.monotonic()
            except ClusterError as error:
                if not is_transient(error) or time.monotonic() - last_success > TIMEOUT:
                    raise
            await asyncio.sleep(_TICK_SECONDS)

    async def remove(self) -> None:
        """Deletes what has this run's label, even an object whose creation was interrupted.

        It waits for each kind to go, since only a running server releases the finalizers.
        """
        selector = {"labelSelector": f"{DEMO_LABEL}={self.objects.labels[DEMO_LABEL]}"}

        async def gone(path: str, params: dict[str, str]) -> bool:
            items = await self.client.items(path, params)
            for metadata in (item["metadata"] for item in items):
                if "deletionTimestamp" not in metadata:
                    options = {"propagationPolicy": "Background"}
                    await self.client.delete(f"{path}/{metadata['name']}", options)
            return not items

        async def clear(kind: Kind, namespace: str, params: dict[str, str]) -> None:
            goal = f"the demo's {kind.plural} to go"
            await until(lambda: gone(kind.path(namespace), params), goal, self.check)

        # Workloads have no label of ours, so they are known by their namespace.
        for namespace in await self.client.items(NAMESPACE.path(), selector):
            for kind in (JOB, WORKLOAD):
                await clear(kind, namespace["metadata"]["name"], {})
        places = [(kind, each["metadata"]["namespace"]) for kind, each in self.objects.setup()]
        for kind, name in reversed(dict.fromkeys(places)):
            if kind != NAMESPACE:
                await clear(kind, name, selector)
        await gone(NAMESPACE.path(), selector)

    async def _submit_and_await(self, job: Document, state: State) -> None:
        name = row_name(self.objects, job)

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
                board = await read_board(self.client, self.objects)
            except ApiError as error:
                if error.code == 404:  # The server has yet to see the new queue.
                    return False
                raise
            return any(row.name == name for column in board for row in column.having(state))

        await until(accepted, f"Job {name} to be accepted", self.check)
        await until(reached, f"Job {name} to be {state}", self.check)

    async def _create(self, kind: Kind, document: Document) -> None:
        await self.client.create(kind.path(document["metadata"]["namespace"]), document)


def needs_a_job(column: Column) -> bool:
    waiting = len(column.having(State.SUBMITTED, State.QUEUED))
    return waiting < BACKLOG and waiting + len(column.having(State.STARTED)) < MOST_JOBS
