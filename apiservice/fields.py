"""Field selectors: `phase=Waiting,owner.name!=train`."""

import re
from collections.abc import Callable
from typing import NamedTuple, Self

from apiservice.status import StatusError

MAX_FIELD_REQUIREMENTS = 32

_TERM = re.compile(r"(?>([^\\,=]*?)(!=|==|=))((?:[^\\,=]|\\[\\,=])*+)(?:,+|\Z)")
_ESCAPED = re.compile(r"\\(.)")


class FieldRequirement(NamedTuple):
    field: str
    value: str
    equal: bool = True


class FieldSelector(NamedTuple):
    """Requirements that must all hold. With none, everything matches."""

    requirements: tuple[FieldRequirement, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        requirements: list[FieldRequirement] = []
        text = text.lstrip(",")
        position = 0
        while position < len(text):
            if len(requirements) == MAX_FIELD_REQUIREMENTS:
                raise StatusError.bad_request(
                    f"fieldSelector: a selector has at most {MAX_FIELD_REQUIREMENTS} requirements"
                )
            if not (term := _TERM.match(text, position)):
                raise StatusError.bad_request(
                    f"fieldSelector: expected field=value or field!=value at {text[position:]!r}"
                )
            field, operator, value = term.groups()
            requirements.append(
                FieldRequirement(field, _ESCAPED.sub(r"\1", value), operator != "!=")
            )
            position = term.end()
        return cls(tuple(requirements))

    def exact(self, field: str) -> str | None:
        """The value that `field` must have, for look-up in an index."""
        return next((r.value for r in self.requirements if r.equal and r.field == field), None)

    def matches(self, value_of: Callable[[str], str]) -> bool:
        return all((value_of(r.field) == r.value) == r.equal for r in self.requirements)


EVERYTHING = FieldSelector()
