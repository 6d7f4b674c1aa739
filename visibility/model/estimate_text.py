"""Puts an estimate into words, the same in `kubectl get` and in `kubectl queue`."""

import math
from collections.abc import Callable, Mapping

from visibility.model.times import parse_time

OVERDUE = "later than expected"

# Up to which wait each step is used. More digits would claim more than is known.
_STEPS = ((15, 1), (90, 5), (1200, 60), (3600, 300), (3 * 3600, 600), (2 * 86400, 3600))
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def in_words(estimate: Mapping[str, str], now: float) -> str:
    """For example "in about 25m, likely within 1h10m". Empty if the estimate has no times."""
    p50, p90, latest = (parse_time(estimate.get(f"{n}StartTime")) for n in ("p50", "p90", "latest"))
    median = f"in about {_roughly(p50 - now, round)}" if p50 - now >= 1 else "any moment now"
    if latest - now >= 1:
        promise = f"within {_roughly(latest - now, math.ceil)} at the latest"
        return f"{median}, and {promise}" if p50 else promise
    if not (p50 and p90):
        return ""
    if p90 - now < 1:
        return "any moment now" if now - p90 < 60 else OVERDUE
    return f"{median}, likely within {_roughly(p90 - now, math.ceil)}"


def _roughly(seconds: float, rounding: Callable[[float], int]) -> str:
    step = next((step for most, step in _STEPS if seconds < most), 86400)
    return exactly(rounding(seconds / step) * step)


def exactly(seconds: int) -> str:
    left, parts = seconds, []
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        parts += [f"{count}{unit}"] if count else []
    return "".join(parts)
