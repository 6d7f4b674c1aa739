"""What a watch that has ended cleanly shows about how up to date we are."""

import time

# Allowed for a write to get from etcd into a watch.
_LAG_SECONDS = 2.0
# Far fewer than it takes to fill a connection's buffers.
_MOST_LATE_EVENTS = 16


class Proof:
    """Make it just before asking for a watch of this many seconds."""

    def __init__(self, seconds: int) -> None:
        self._seconds = seconds
        self._asked = self._opened = time.monotonic()
        self._late_events = 0
        self._has_bookmark = False

    def opened(self) -> None:
        self._opened = time.monotonic()

    def received(self, is_bookmark: bool) -> None:
        self._has_bookmark |= is_bookmark
        self._late_events += time.monotonic() > self._opened + self._seconds

    def at_end(self) -> float | None:
        """The time before which every change has been received, if there is any telling."""
        # After a pause of this process, what waited in the socket is no newer than the watch.
        ended = min(time.monotonic(), self._asked + self._seconds)
        lasted = ended - self._asked >= self._seconds - 1
        # A struggling server may use up the time before it answers, and then send nothing.
        was_open = ended - self._opened >= min(self._seconds - 1, _LAG_SECONDS)
        # If the buffers were full when the time was up, the server has dropped what came next.
        kept_up = self._late_events <= _MOST_LATE_EVENTS
        if lasted and was_open and kept_up:
            return max(self._asked, ended - _LAG_SECONDS)
        # A bookmark is sent only after all that had happened when the watch began.
        return self._asked if self._has_bookmark else None
