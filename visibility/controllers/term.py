"""What the controllers share during one term as leader."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from visibility.cluster.client import Client
from visibility.cluster.events import Events
from visibility.snapshot.snapshot import Snapshot
from visibility.snapshot.table import R, Table


@dataclass(frozen=True)
class Term:
    client: Client
    snapshot: Snapshot
    events: Events
    cleanup: contextlib.ExitStack

    def follow(self, table: Table[R], listener: Callable[[R | None, R | None], None]) -> None:
        """Tells `listener` of each change until the term ends."""
        self.cleanup.callback(table.subscribe(listener))

    def follow_catalog(self, listener: Callable[[], None]) -> None:
        """For all that decides, besides its own spec, whether a ClusterQueue is active."""
        self.follow(self.snapshot.flavors, lambda old, new: listener())
        self.follow(self.snapshot.admission_checks, lambda old, new: listener())
        self.follow(self.snapshot.cohorts, lambda old, new: listener())

    def follow_settings(self, listener: Callable[[], None]) -> None:
        self.snapshot.on_settings.append(listener)
        self.cleanup.callback(self.snapshot.on_settings.remove, listener)
