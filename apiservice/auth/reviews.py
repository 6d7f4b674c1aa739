"""Questions to kube-apiserver: retried, shared between concurrent callers, briefly remembered."""

import asyncio
import itertools
import random
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from cachetools import TTLCache

from apiservice.request import Document
from apiservice.status import StatusError

Post = Callable[[str, Document], Awaitable[Document]]
"""POSTs a body to a path of kube-apiserver. Its exceptions hold any HTTP status in `code`."""

Verdict = TypeVar("Verdict")

_CACHE_SIZE = 8192
_TRANSIENT = (None, 429, 500, 502, 503, 504)


@dataclass(frozen=True, kw_only=True)
class ReviewPolicy:
    """How TokenReviews and SubjectAccessReviews are retried and cached. Times are in seconds."""

    cache_lifetime: float = 10
    timeout: float = 10
    """The time for all attempts together."""
    attempts: int = 5
    first_retry_delay: float = 0.5


class ReviewError(Exception):
    """No verdict came."""


async def review(
    post: Post, policy: ReviewPolicy, group: str, kind: str, spec: Document
) -> Document:
    """Creates a review of this kind, with retries, and returns its `status`."""
    body = {"apiVersion": f"{group}/v1", "kind": kind, "spec": spec}
    try:
        async with asyncio.timeout(policy.timeout):
            for retry in itertools.count():
                try:
                    answer = await post(f"/apis/{group}/v1/{kind.lower()}s", body)
                    break
                except Exception as error:
                    is_transient = getattr(error, "code", None) in _TRANSIENT
                    if retry + 1 >= policy.attempts or not is_transient:
                        raise ReviewError(str(error) or type(error).__name__) from error
                await asyncio.sleep(policy.first_retry_delay * 1.5**retry * random.uniform(1, 1.2))
    except TimeoutError as error:
        raise ReviewError(f"no answer in {policy.timeout:g} s") from error
    if not isinstance(status := answer.get("status"), dict):
        raise ReviewError("the answer has no status")
    return status


class VerdictCache(Generic[Verdict]):
    """Remembers verdicts but not failures, and runs one look-up per key at a time."""

    def __init__(
        self, lifetime: float, max_pending: int, is_small: Callable[[Any], bool] = lambda key: True
    ) -> None:
        self._is_small = is_small
        self._known: TTLCache[Hashable, Verdict] = TTLCache(_CACHE_SIZE, lifetime)
        self._pending: dict[Hashable, asyncio.Task[Verdict]] = {}
        self._max_pending = max_pending

    async def get(
        self, key: Hashable, look_up: Callable[[], Coroutine[Any, Any, Verdict]]
    ) -> Verdict:
        try:
            return self._known[key]
        except KeyError:
            pass
        if (task := self._pending.get(key)) is None:
            if len(self._pending) >= self._max_pending:
                raise StatusError.too_many_requests("too many requests are waiting for a review")
            task = self._pending[key] = asyncio.create_task(look_up())
            task.add_done_callback(lambda done: self._settle(key, done))
        # A caller that hangs up must not cancel the look-up for the others.
        return await asyncio.shield(task)

    async def close(self) -> None:
        tasks = list(self._pending.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _settle(self, key: Hashable, task: asyncio.Task[Verdict]) -> None:
        del self._pending[key]
        if not task.cancelled() and task.exception() is None and self._is_small(key):
            self._known[key] = task.result()
