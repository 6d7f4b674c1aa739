"""Query parameters, read the way Kubernetes reads them."""

import re
from collections.abc import Mapping

from apiservice.status import StatusError

_INTEGER = re.compile(r"([+-]?)0*([0-9]{1,19})")


class Query:
    """A request's query parameters. Of one that is given twice, the first counts."""

    __slots__ = ("_values",)

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def get(self, name: str, default: str = "") -> str:
        return self._values.get(name, default)

    def int64(self, name: str, default: int = 0) -> int:
        """Reads a decimal 64-bit integer. Anything else, even an empty value, gets 400."""
        if (text := self._values.get(name)) is None:
            return default
        if (match := _INTEGER.fullmatch(text)) and -(2**63) <= (
            value := int(match[1] + match[2])
        ) < 2**63:
            return value
        raise StatusError.bad_request(f"{name} must be a 64-bit integer, not {text!r}")

    def flag(self, name: str, default: bool = False) -> bool:
        """Reads a boolean. Any value but `0` and `false` is true, even an empty one."""
        text = self._values.get(name)
        return default if text is None else text.lower() not in ("0", "false")
