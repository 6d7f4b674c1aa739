"""The ClusterQueues that have changed since the scheduler last looked."""

from collections.abc import Callable


class DirtyQueues:
    """Names of ClusterQueues. Only the leader drains them; elsewhere each is held at most once."""

    def __init__(self) -> None:
        self.heads: dict[str, None] = {}
        """Those whose head may be another. The empty name is for Workloads without a queue."""
        self.freed: set[str] = set()
        """Those in whose cohort tree an inadmissible Workload may fit now."""
        self.everything = True
        self.notify: Callable[[], None] = lambda: None

    def head(self, queue: str) -> None:
        self.heads[queue] = None
        self.notify()

    def free(self, queue: str) -> None:
        self.freed.add(queue)
        self.notify()

    def all(self) -> None:
        self.everything = True
        self.notify()

    def forget(self, queue: str) -> None:
        self.heads.pop(queue, None)
        self.freed.discard(queue)
