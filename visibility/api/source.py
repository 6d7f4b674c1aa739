"""How the API reads the snapshot."""

from collections.abc import Callable
from dataclasses import dataclass

from apiservice import StatusError
from visibility.snapshot.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Source:
    snapshot: Snapshot
    is_fresh: Callable[[], bool]

    def read(self) -> Snapshot:
        """Never a wrong answer in place of no answer."""
        if not self.is_fresh():
            raise StatusError.unavailable("the server has not caught up with the cluster yet")
        return self.snapshot
