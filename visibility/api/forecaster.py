"""Has forecasts made in the background, when something has changed and somebody asks."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from visibility.api.budget import Budget
from visibility.insight.estimates.cohorts import CohortForecast
from visibility.insight.estimates.estimator import Estimate, Estimator
from visibility.insight.estimates.forecast import FAR, Basis
from visibility.insight.estimates.inputs import MOST_STARTS
from visibility.insight.estimates.learning.runs import limit_of
from visibility.insight.explain.causes import Why
from visibility.insight.preview import Preview
from visibility.jobframework.job import Job
from visibility.model.kueue.workload import Workload
from visibility.model.steps import Steps

log = logging.getLogger(__name__)

# Under a tenth of a core over any ten seconds.
CPU_SHARE, CPU_BURST = 0.07, 0.25

_PATIENCE, _PREVIEW_PATIENCE, _POLL = 0.5, 1.0, 0.004
_MOST_PREVIEWS = 4
# Of urgent ones, and as many others. With more at a time, all would finish late.
_MOST_FORECASTS = 4
# After this long without a question, the next is worth a short wait for a new forecast,
_LULL = 2.0
# and after this long, an outdated one is not shown at all.
_FORGOTTEN = 60.0
# One that has been put off for this long becomes urgent, so that every tree gets its turn.
_OVERDUE = 60.0


@dataclass
class _Demand:
    asked_at: float = -math.inf
    awaited_until: float = -math.inf
    cost: float = 0.0
    task: asyncio.Task[None] | None = None
    due_since: float = math.inf
    urgent: bool = False
    """Whether somebody lacks an answer until the task's next forecast can be read."""
    running: bool = False
    """Whether the task has room, or still waits for it."""


def deadline() -> float:
    """Until when one request may wait for forecasts."""
    return time.monotonic() + _PATIENCE


class Forecaster:
    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator
        self.budget = Budget(CPU_SHARE, CPU_BURST)
        self._demands = WeakKeyDictionary[CohortForecast, _Demand]()
        self._tasks: set[asyncio.Task[None]] = set()
        self._previews = 0
        self.on_estimate: Callable[[Workload, int, int], None] = lambda workload, p50, p90: None
        self._room = asyncio.Semaphore(_MOST_FORECASTS)
        self._urgent_room = asyncio.Semaphore(_MOST_FORECASTS)

    async def estimate(self, workload: Workload, why: Why, until: float) -> Estimate | None:
        """A Workload's estimate. It waits only if none is recent, and one may come in time."""
        if workload.reservation:
            return None
        return self._served(await self._awaited(workload, why, until), workload, why)

    async def _awaited(self, workload: Workload, why: Why, until: float) -> Estimate:
        estimator = self.estimator
        if timeless := estimator.without_time(workload, why):
            return timeless
        while True:
            tree = estimator.trees.of(workload)
            demand = self._ask(tree, by_clock=True)
            estimate, now = self._read(tree, demand, workload), time.monotonic()
            affordable = demand.cost < self.budget.credit + (until - now) * CPU_SHARE
            wanted = estimate.basis is Basis.COMPUTING or now < demand.awaited_until
            if not (demand.task and now < until and wanted and affordable):
                return self._or_rough(estimate, tree, workload)
            await asyncio.wait([demand.task], timeout=_POLL)

    def at_once(self, workload: Workload, why: Why, trees: set[CohortForecast]) -> Estimate | None:
        """A Workload's estimate, without waiting. It adds the tree that this depends on."""
        if workload.reservation:
            return None
        estimator = self.estimator
        if timeless := estimator.without_time(workload, why):
            return estimator.bounded(timeless, workload, why)
        trees.add(tree := estimator.trees.of(workload))
        estimate = self._read(tree, self._ask(tree, by_clock=False), workload)
        return self._served(self._or_rough(estimate, tree, workload), workload, why)

    def follow(self, trees: set[CohortForecast]) -> None:
        """Keeps a watch's forecasts current. Time alone is no reason for a new one here."""
        trees -= {tree for tree in trees if not self.estimator.trees.exists(tree)}
        for tree in trees:
            self._ask(tree, by_clock=False)

    async def preview(self, preview: Preview, job: Job) -> Estimate | None:
        """A previewed Job's estimate. The shared forecast lacks it, so it gets a short one."""
        position, estimator = preview.position, self.estimator
        if position.phase != "Waiting":
            return None
        limit = limit_of(position.workload, job) or None
        workload = replace(position.workload, max_execution_seconds=limit)
        if timeless := estimator.without_time(workload, position.why):
            return timeless
        tree, ahead = estimator.trees.of(workload), estimator.ahead_of(workload)
        cheap = self._demands.get(tree, _Demand()).cost < self.budget.credit
        if ahead < (MOST_STARTS if cheap else FAR) and self._previews < _MOST_PREVIEWS:
            self._previews += 1
            try:
                async with asyncio.timeout(_PREVIEW_PATIENCE):
                    return (await self.budget.run(estimator.single(tree, workload, time.time())))[0]
            except TimeoutError:
                pass
            except Exception:
                log.exception("cannot forecast for a preview in ClusterQueue %s", tree.queues[0])
            finally:
                self._previews -= 1
        return await self.estimate(workload, position.why, deadline())

    def _served(self, estimate: Estimate, workload: Workload, why: Why) -> Estimate:
        estimate = self.estimator.bounded(estimate, workload, why)
        if estimate.p50 and estimate.p90:
            self.on_estimate(workload, estimate.p50, estimate.p90)
        return estimate

    def _read(self, tree: CohortForecast, demand: _Demand, workload: Workload) -> Estimate:
        estimate = self.estimator.estimate(tree, workload)
        if estimate.basis is Basis.COMPUTING:
            self._hurry(tree, demand)
        return estimate

    def _or_rough(self, estimate: Estimate, tree: CohortForecast, workload: Workload) -> Estimate:
        if estimate.basis is not Basis.COMPUTING:
            return estimate
        estimator, now = self.estimator, time.time()
        if estimator.lacks_rough(tree, workload, now):
            self.budget.at_once(lambda: estimator.make_rough(tree, workload, now))
        return estimator.rough_estimate(tree, workload, now)

    def _ask(self, tree: CohortForecast, by_clock: bool) -> _Demand:
        if (demand := self._demands.get(tree)) is None:
            demand = self._demands[tree] = _Demand()
        now = time.monotonic()
        silence, demand.asked_at = now - demand.asked_at, now
        if demand.task:
            if now - demand.due_since > _OVERDUE:
                self._hurry(tree, demand)
            return demand
        changed = not self.estimator.trees.is_begun(tree)
        if changed or (by_clock and tree.has_expired(time.time())):
            if silence > _FORGOTTEN:
                tree.forecast = None
            if silence > _LULL and demand.cost < self.budget.credit:
                demand.awaited_until = now + _PATIENCE
            demand.due_since, demand.urgent = now, tree.forecast is None
            self._begin(tree, demand)
        return demand

    def _hurry(self, tree: CohortForecast, demand: _Demand) -> None:
        if demand.task and not demand.urgent:
            demand.urgent = True
            if not demand.running:
                demand.task.cancel()
                self._begin(tree, demand)

    def _begin(self, tree: CohortForecast, demand: _Demand) -> None:
        demand.task = asyncio.create_task(self._refresh(tree, demand))
        self._tasks.add(demand.task)
        demand.task.add_done_callback(self._tasks.discard)

    def _forecast(self, tree: CohortForecast) -> Steps[None]:
        # The time is read in the first slice, together with the state.
        for _ in self.estimator.forecast(tree, time.time()):
            yield
            if not self.estimator.trees.exists(tree):
                return

    async def _refresh(self, tree: CohortForecast, demand: _Demand) -> None:
        steps = self._forecast(tree)
        try:
            cost = 0.0
            if demand.urgent and tree.forecast is None:
                # One scenario gives answers. The others can wait until every tree has one.
                cost += await self._run(_until_readable(tree, steps), demand)
                demand.urgent = False
            demand.cost = cost + await self._run(steps, demand)
        except Exception:
            # Positions and reasons must not suffer. The next change brings another try.
            log.exception("cannot forecast for ClusterQueue %s", tree.queues[0])
            tree.forecast = None
        demand.task, demand.awaited_until = None, -math.inf

    async def _run(self, steps: Steps[None], demand: _Demand) -> float:
        async with self._urgent_room if demand.urgent else self._room:
            demand.running = True
            try:
                return (await self.budget.run(steps, lambda: demand.urgent))[1]
            finally:
                demand.running = False


def _until_readable(tree: CohortForecast, steps: Steps[None]) -> Steps[None]:
    for _ in steps:
        if tree.forecast:
            return
        yield
