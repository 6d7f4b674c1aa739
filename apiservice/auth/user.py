"""The identity of whoever sends a request."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self


class User(NamedTuple):
    """An identity. It is all tuples because it keys a cache on every request."""

    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @classmethod
    def from_user_info(cls, info: Mapping[str, Any]) -> Self:
        """Reads the UserInfo of a TokenReview or an AdmissionReview."""
        return cls(
            info.get("username", ""),
            tuple(info.get("groups") or ()),
            info.get("uid", ""),
            freeze_extra(info.get("extra") or {}),
        )


ANONYMOUS = User("system:anonymous", ("system:unauthenticated",))


def freeze_extra(extra: Mapping[str, Iterable[str]]) -> tuple[tuple[str, tuple[str, ...]], ...]:
    return tuple(sorted([(key, tuple(values or ())) for key, values in extra.items()]))
