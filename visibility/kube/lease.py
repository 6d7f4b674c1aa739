"""Leader election on a Lease, which also carries a note from each leader to the next."""

import asyncio
import contextlib
import logging
import secrets
import socket
import time
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any

from visibility.kube.client import Client
from visibility.kube.errors import ApiError, ClusterError
from visibility.kube.informers.watch import on_change
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.times import format_micros

log = logging.getLogger(__name__)

DURATION = 12
RENEW_DEADLINE = 10.0
RENEW_PERIOD = 4.0
POLL_PERIOD = 1.0
_TIMEOUT = 4.0
_NOTE = f"{names.GROUP}/in-flight"
_PATH = kinds.LEASE.path(names.NAMESPACE, names.LEASE)


class LeadershipLostError(Exception):
    """The Lease could not be renewed, or this replica has stepped down."""


class Lease:
    """One replica's part in the election. While not eligible, it does not run, or steps down."""

    def __init__(self, client: Client, is_eligible: Callable[[], bool] = lambda: True) -> None:
        self._client = client
        self._is_eligible = is_eligible
        self._document: Document = {}
        self._writing = asyncio.Lock()
        self._renewed_at = 0.0
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self.leading = False

    @property
    def note(self) -> str:
        note: str = (self._document["metadata"].get("annotations") or {}).get(_NOTE, "")
        return note

    async def run(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs `lead` during each term of ours, and cancels it when the term ends."""
        try:
            while True:
                await self._acquire()
                log.info("leading as %(identity)s", {"identity": self.identity})
                self.leading = True
                # A task group loses a cancellation that comes just as one of its tasks fails.
                await asyncio.create_task(self._serve_term(lead))
                if (this := asyncio.current_task()) and this.cancelling():
                    raise asyncio.CancelledError
                self.leading = False
                if not self._is_eligible():
                    await self._release()
        finally:
            if self.leading:
                await self._release()

    async def store_note(self, note: str) -> None:
        """Stores a note for the next leader. Returns only if we still led when it was stored."""
        await self._renew({_NOTE: note})

    async def _serve_term(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(lead())
                tasks.create_task(self._keep_renewing())
        except* LeadershipLostError as lost:
            log.warning("no longer leading: %s", lost.exceptions[0])

    async def _acquire(self) -> None:
        changed, watching = asyncio.Event(), None
        async with asyncio.TaskGroup() as tasks, contextlib.aclosing(self._campaign()) as attempts:
            async for quiet_seconds in attempts:
                path = kinds.LEASE.path(names.NAMESPACE)
                watching = watching or tasks.create_task(
                    on_change(self._client, path, names.LEASE, changed.set)
                )
                await asyncio.sleep(POLL_PERIOD)
                # The watch only saves reads. Once a renewal is overdue, the Lease is polled.
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), RENEW_PERIOD - quiet_seconds)
                changed.clear()
            if watching:
                watching.cancel()

    async def _campaign(self) -> AsyncGenerator[float]:
        """Tries until the Lease is ours. Each failure yields how long it has been unchanged."""
        # Clocks differ between machines, so expiry counts from when we saw the last change.
        seen, seen_at, last_error = None, 0.0, ""
        while True:
            try:
                current = await self._read_or_create()
                spec = current.setdefault("spec", {})
                if spec != seen:
                    seen, seen_at = dict(spec), time.monotonic()
                expired = time.monotonic() - seen_at > spec.get("leaseDurationSeconds", DURATION)
                vacant = expired or spec.get("holderIdentity") in (None, "", self.identity)
                if vacant and self._is_eligible():
                    spec["acquireTime"] = _now()
                    spec["leaseTransitions"] = spec.get("leaseTransitions", 0) + 1
                    await self._store(current, self.identity)
                    return
            except ClusterError as error:
                if str(error) != last_error and not (
                    isinstance(error, ApiError) and error.outdated
                ):
                    log.warning("cannot take part in leader election: %s", error)
                last_error = str(error)
                self._client.reconnect_after(error)
            yield time.monotonic() - seen_at

    async def _read_or_create(self) -> Document:
        try:
            return await self._client.request("GET", _PATH, timeout=_TIMEOUT)
        except ApiError as error:
            if error.code != 404:
                raise
        metadata = {"name": names.LEASE, "namespace": names.NAMESPACE}
        blank = {"apiVersion": kinds.LEASE.api_version, "kind": kinds.LEASE.name}
        return await self._client.create(
            kinds.LEASE.path(names.NAMESPACE), blank | {"metadata": metadata}
        )

    async def _keep_renewing(self) -> None:
        while True:
            # Leaving a note renews too.
            due_in = self._renewed_at + RENEW_PERIOD - time.monotonic()
            await asyncio.sleep(min(due_in, POLL_PERIOD))
            if not self._is_eligible():
                raise LeadershipLostError("this replica has fallen behind the cluster")
            if due_in <= POLL_PERIOD:
                await self._renew({})

    async def _renew(self, annotations: dict[str, str]) -> None:
        async with self._writing:
            problem = "this process was not running"
            while (age := time.monotonic() - self._renewed_at) < RENEW_DEADLINE:
                try:
                    self._document["metadata"].setdefault("annotations", {}).update(annotations)
                    await self._store(self._document, self.identity, min(_TIMEOUT, DURATION - age))
                    return
                except ClusterError as error:
                    problem = str(error)
                    self._client.reconnect_after(error)
                    if isinstance(error, ApiError) and error.code in (403, 404):
                        break
                await asyncio.sleep(0.25)
                # A write whose answer was lost has moved the resourceVersion on.
                if not await self._still_ours():
                    problem = "another replica has taken over"
                    break
            raise LeadershipLostError(f"the Lease was not renewed: {problem}")

    async def _still_ours(self) -> bool:
        try:
            current = await self._client.request("GET", _PATH, timeout=_TIMEOUT / 2)
        except ClusterError:
            return True
        if _term(current) != _term(self._document):
            return False
        self._document = current
        return True

    async def _store(self, document: Document, holder: str, timeout: float = _TIMEOUT) -> None:
        started = time.monotonic()
        spec = {"holderIdentity": holder, "leaseDurationSeconds": DURATION, "renewTime": _now()}
        body = document | {"spec": document["spec"] | spec}
        self._document = await self._client.replace(_PATH, body, timeout=round(timeout, 1))
        self._renewed_at = started

    async def _release(self) -> None:
        """Gives the Lease up, which spares the next leader the wait."""
        self.leading = False
        try:
            if await self._still_ours():
                await self._store(self._document, "")
        except ClusterError as error:
            log.info("the Lease is left to expire: %s", error)


def _term(document: Document) -> object:
    spec = document.get("spec") or {}
    return spec.get("holderIdentity"), spec.get("leaseTransitions")


def _now() -> str:
    return format_micros(time.time_ns() // 1000)
