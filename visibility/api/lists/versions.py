"""The resourceVersion of QueuePositions: it describes what its holder has, not a point in time."""

import re
from typing import NamedTuple

from apiservice import StatusError

UNKNOWN = 1
"""The fingerprint of what a client may or may not have."""

_SYNTAX = re.compile(r"([0-9a-f]{1,16})([.-])([0-9a-f]{1,16})")


class Version(NamedTuple):
    mark: int
    """The journal's mark for the namespace that was read."""
    content: int
    """The sum of the fingerprints of the objects that were sent."""
    exact: bool = False
    """Whether those were just the objects that existed at the mark."""

    def __str__(self) -> str:
        return f"{self.mark:x}{'.' if self.exact else '-'}{self.content:x}"

    @staticmethod
    def parse(text: str) -> "Version":
        if (match := _SYNTAX.fullmatch(text)) is None:
            raise too_old()
        return Version(int(match[1], 16), int(match[3], 16), match[2] == ".")


def too_old() -> StatusError:
    return StatusError.expired("the watch cannot go on from this resourceVersion; list again")
