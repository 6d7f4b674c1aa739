"""The submission times that the webhook gives, which decide the order in a queue."""

import time

from visibility.model.times import format_micros

# A clock that is set back by more than this was wrong, and the stamps follow it back.
_LONGEST_STEP_BACK = 2_000_000


class Stamps:
    def __init__(self) -> None:
        self._last = 0

    def next(self) -> str:
        now = time.time_ns() // 1000
        # Strictly increasing through the small corrections that clocks get all the time.
        near = self._last - now < _LONGEST_STEP_BACK
        self._last = max(self._last + 1, now) if near else now
        return format_micros(self._last)
