"""Timestamps and durations as Kubernetes spells them. Times are seconds since the epoch."""

import re
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MICRO = dict.fromkeys(("us", "\u00b5s", "\u03bcs"), 1e-6)
_UNITS = {"ns": 1e-9, **_MICRO, "ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = rf"([0-9]++\.?[0-9]*+|\.[0-9]++)({'|'.join(_UNITS)})"
_LONGEST_DURATION = 2**63 / 1e9


def parse_micros(text: str) -> int:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        raise ValueError(f"{text!r} has no time zone")
    return (moment - _EPOCH) // _MICROSECOND


def parse_time(text: str | None) -> int:
    """A time in whole seconds; 0 if it is not set, or if Go can spell it and Python cannot."""
    try:
        return parse_micros(text.upper()) // 1_000_000 if text else 0
    except ValueError:
        return 0


def format_time(seconds: float) -> str:
    return (_EPOCH + timedelta(seconds=int(seconds))).isoformat().replace("+00:00", "Z")


def format_micros(micros: int) -> str:
    """Spells a time with the six fractional digits that Kubernetes's MicroTime demands."""
    moment = _EPOCH + micros * _MICROSECOND
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def parse_duration(text: str) -> float:
    """Reads Go's notation (90s, 1h30m) as seconds. Raises ValueError for a negative one too."""
    if not re.fullmatch(f"[-+]?(?:0|(?:{_DURATION_PART})++)", text):
        raise ValueError(f"{text[:80]!r} is not a duration such as 90s or 1h30m")
    parts = re.findall(_DURATION_PART, text)
    seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if seconds > _LONGEST_DURATION or (seconds and text.startswith("-")):
        raise ValueError(f"{text[:80]!r} is not a duration between 0s and 292 years")
    return float(seconds)


def parse_long_duration(text: str) -> float:
    """Like `parse_duration`, but it may begin with days or weeks: 7d, 1d12h, 2w."""
    found = re.fullmatch("([0-9]{1,4})([dw])(.*)", text)
    try:
        days = int(found[1]) * (7 if found[2] == "w" else 1) if found else 0
        return days * 86400 + parse_duration(found[3] or "0" if found else text)
    except ValueError:
        raise ValueError(f"{text[:80]!r} is not a duration such as 7d or 1h30m") from None
