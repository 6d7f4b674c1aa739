"""How the API reads the snapshot."""

from collections.abc import Callable

from apiservice import StatusError
from visibility.cluster.pacing import Pacer
from visibility.insight.insight import Insight
from visibility.snapshot.snapshot import Snapshot


class Source:
    def __init__(self, snapshot: Snapshot, is_fresh: Callable[[], bool]) -> None:
        self.snapshot = snapshot
        self.is_fresh = is_fresh
        self._insight = Insight(snapshot)

    def read(self) -> Snapshot:
        """Never a wrong answer in place of no answer."""
        if not self.is_fresh():
            raise StatusError.unavailable("the server has not caught up with the cluster yet")
        return self.snapshot

    async def insight(self) -> Insight:
        self.read()
        if self._insight.demands.stale:
            await self.breathe(Pacer())
        return self._insight

    async def breathe(self, pacer: Pacer) -> None:
        """For between the steps of a long read. The snapshot may have changed on return."""
        await pacer.breathe()
        if self._insight.demands.stale:
            for _ in self._insight.demands.catch_up():
                await pacer.breathe()
