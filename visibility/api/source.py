"""`Source` gives handlers their view of the cache, as long as the cache is fresh."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from apiservice import Request, StatusError, User
from visibility.api.forecaster import Forecaster
from visibility.api.render import Rendered
from visibility.cache.cache import Cache
from visibility.insight.estimates.cohorts import CohortForecast
from visibility.insight.estimates.estimator import Estimator
from visibility.insight.insight import Insight, Position
from visibility.insight.reader import CacheReader
from visibility.model.meta import Key
from visibility.pacing import Pacer
from visibility.records.queries import RecordSource
from visibility.scheduler.placement.results import is_slow

T = TypeVar("T")


class Source:
    def __init__(
        self,
        cache: Cache,
        is_fresh: Callable[[], bool],
        behind: Callable[[], Sequence[str]] = tuple,
        is_admin: Callable[[User], Awaitable[bool]] | None = None,
    ) -> None:
        """`behind` names the kinds that keep the cache from being fresh.

        `is_admin` tells whether a user may list the QueuePositions of every namespace.
        """
        self._is_admin = is_admin
        self.records: RecordSource | None = None
        self._snapshot = cache.snapshot
        self.is_fresh = is_fresh
        self._behind = behind
        self.unchecked_insight = Insight(cache)
        """For what follows the cache itself. A handler asks `insight`."""
        self.reader = self.unchecked_insight.reader
        self.estimator = Estimator(self.unchecked_insight)
        self.forecaster = Forecaster(self.estimator)

    def read(self) -> CacheReader:
        """The reader, or 503 while the cache is stale: no answer is better than a wrong one."""
        if not self.is_fresh():
            message = "the server has not caught up with the cluster yet"
            if kinds := self._behind():
                message += f"; it is behind on {', '.join(kinds)}"
            raise StatusError.unavailable(message)
        self._snapshot.now = time.time()
        return self.reader

    async def insight(self) -> Insight:
        self.read()
        if self.unchecked_insight.request_totals.stale:
            await self.yield_if_due(Pacer())
        return self.unchecked_insight

    async def review_refusals(self) -> None:
        """Reviews what Kueue has not admitted, unless the cache is stale."""
        if self.is_fresh():
            insight = await self.insight()
            await Pacer().run(insight.refusals.review(time.monotonic()))

    async def names_others(self, request: Request) -> bool:
        """Whether this answer may name the Workloads of other namespaces."""
        if self._is_admin is None or not request.query.flag("showOthers"):
            return False
        return await self._is_admin(request.user)

    async def ask(self, question: Callable[[], T]) -> T:
        """Asks a question that may need many verdicts or placements, and yields between them."""
        steps, pacer = self.unchecked_insight.evaluations.ask(question), Pacer()
        try:
            while True:
                next(steps)
                await self.yield_if_due(pacer)
        except StopIteration as done:
            answer: T = done.value
            return answer

    async def prepare(self, key: Key) -> None:
        """Does the long work for a Workload now, for a caller that cannot pause when it asks."""
        may_take_long = is_slow(self._snapshot) or self.unchecked_insight.evaluations.is_behind
        if may_take_long and (workload := self.unchecked_insight.position_index.find(key)):
            await self.ask(lambda: self.unchecked_insight.position(workload, time.time()))

    def render(self, position: Position, trees: set[CohortForecast]) -> Rendered:
        """Renders a position for a watch, which must `follow` the trees that this adds."""
        return Rendered(position, self.forecaster.at_once(position.workload, position.why, trees))

    async def yield_if_due(self, pacer: Pacer) -> None:
        """Yields between the steps of a long read. The cache may have changed on return."""
        await pacer.yield_if_due()
        if self.unchecked_insight.request_totals.stale:
            await pacer.run(self.unchecked_insight.request_totals.catch_up())
