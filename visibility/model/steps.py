"""The one way for long work to yield.

The core cannot await. So work that may take long is a generator, and each `yield` is a point at
which it may be paused. The cache may have changed when it goes on. `Pacer.run` pauses it whenever
the event loop is due a turn.
"""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")
Steps = Generator[None, None, T]


def run_to_end(steps: Steps[T]) -> T:
    """Runs the work without a pause."""
    try:
        while True:
            next(steps)
    except StopIteration as done:
        result: T = done.value
        return result
