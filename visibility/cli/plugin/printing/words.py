"""Numbers and times for people."""

import time
from collections.abc import Mapping

from visibility.model.times import parse_time

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def ordinal(position: int, total: int | None = None) -> str:
    """A position as "3rd of 120". The API counts from 0 and people from 1."""
    number = position + 1
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10)
    return f"{number:,}{suffix or 'th'}" + (f" of {total:,}" if total else "")


def duration(seconds: float) -> str:
    """45s, 3m20s, 14m, 2h5m, 12d: the second unit only while it matters."""
    whole = max(0, int(seconds))
    for index, (unit, size) in enumerate(_UNITS[:-1]):
        count, rest = divmod(whole, size)
        if count:
            smaller, smaller_size = _UNITS[index + 1]
            part = rest // smaller_size if count < 10 else 0
            return f"{count}{unit}" + (f"{part}{smaller}" if part else "")
    return f"{whole}s"


def age(timestamp: str | None) -> str:
    moment = parse_time(timestamp)
    return duration(time.time() - moment) if moment else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(parts: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def amounts(requests: Mapping[str, str]) -> str:
    return joined([f"{amount} {resource}" for resource, amount in requests.items()])


def pairs(values: Mapping[str, object]) -> str:
    return ",".join(f"{key}={value}" for key, value in values.items())


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")
