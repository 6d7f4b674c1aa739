"""What has changed since the admission loop last looked."""

from collections.abc import Callable


class DirtyQueues:
    """Sets of ClusterQueue names. Only the leader drains them, and they cannot grow past that."""

    def __init__(self) -> None:
        self.heads: dict[str, None] = {}
        """Their first Workload may be another one. The empty name is for those without a queue."""
        self.freed: set[str] = set()
        """What was inadmissible anywhere in their cohort tree may fit now."""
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
