"""Timestamps and durations as Kubernetes spells them. Times are seconds since the epoch."""

import re
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h)"


def parse_micros(text: str) -> int:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        raise ValueError(f"{text!r} has no time zone")
    return (moment - _EPOCH) // _MICROSECOND


def parse_time(text: str | None) -> int:
    """Whole seconds; 0 for a time that is not set, or that Go can spell and Python cannot."""
    try:
        return parse_micros(text.upper()) // 1_000_000 if text else 0
    except ValueError:
        return 0


def format_time(seconds: float) -> str:
    return (_EPOCH + timedelta(seconds=int(seconds))).isoformat().replace("+00:00", "Z")


def format_micros(micros: int) -> str:
    """Always six fractional digits, which is what Kubernetes' MicroTime demands."""
    moment = _EPOCH + micros * _MICROSECOND
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def parse_duration(text: str) -> float:
    """Seconds, from Go's notation: 90s, 1h30m."""
    if text == "0":
        return 0.0
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError(f"{text!r} is not a duration such as 90s or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_DURATION_PART, text))
