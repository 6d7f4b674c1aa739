"""Keeps full garbage collections rare once they have become slow.

Python starts one whenever enough objects have outlived two young collections. Each page of a list
does, so a relist of 100,000 would stop the event loop for a tenth of a second, every second.
"""

import gc
import time
from collections.abc import Callable

from visibility.cache.store import Store

_REST_PER_PAUSE = 200
_OLDEST = 2
_NEVER = 2**31 - 1


class FullCollectionThrottle:
    """A `gc` callback that rests after each full collection. Young ones go on, and end the rest."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._thresholds = gc.get_threshold()
        self._began = self._rests_until = 0.0

    def __call__(self, phase: str, info: dict[str, int]) -> None:
        now = self._clock()
        if phase == "start":
            self._began = now
            return
        if info["generation"] == _OLDEST:
            self._rests_until = now + (now - self._began) * _REST_PER_PAUSE
        *young, oldest = self._thresholds
        gc.set_threshold(young[0], young[1], _NEVER if now < self._rests_until else oldest)


def tune(store: Store) -> None:
    # Modules are half of what a full collection would otherwise go through.
    gc.collect()
    # The tables last as long as the process, and would be another third once they have filled.
    for registered in store.kinds.values():
        registered.table.expose_to_collector()
    gc.freeze()
    gc.callbacks.append(FullCollectionThrottle())
