"""Asks kube-apiserver, before anything is written, whether the user may do all of it."""

from collections.abc import Iterable
from typing import NamedTuple

from visibility.errors import VisibilityError
from visibility.install.kinds import CERTIFICATE, SELF_ACCESS_REVIEW
from visibility.install.manifests import PROVIDED_SECRET, Manifest
from visibility.kube.client import Client
from visibility.model.kinds import SECRET, Kind

_SHOWN = 3


class Access(NamedTuple):
    verb: str
    kind: Kind
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        where = f" in {self.namespace}" if self.namespace else ""
        return f"{self.verb} {self.kind.plural}{where}"


_EVERYTHING = Access("*", Kind("*/*", "*", "*"))


def access_to(manifests: Iterable[Manifest], *verbs: str) -> list[Access]:
    return [
        Access(verb, each.kind, each.namespace, each.name) for each in manifests for verb in verbs
    ]


def access_to_remove(manifests: list[Manifest]) -> list[Access]:
    """The access needed to delete these, and with a Certificate its Secret."""
    return access_to(manifests, "delete") + [
        Access(verb, SECRET, each.namespace, PROVIDED_SECRET)
        for each in manifests
        if each.kind == CERTIFICATE
        for verb in ("get", "delete")
    ]


async def require(client: Client, needed: Iterable[Access]) -> None:
    # For a cluster administrator, one question answers all the others.
    if await _allowed(client, _EVERYTHING):
        return
    refused = [str(each) for each in dict.fromkeys(needed) if not await _allowed(client, each)]
    if missing := list(dict.fromkeys(refused)):
        more = f" and {len(missing) - _SHOWN} more" if len(missing) > _SHOWN else ""
        raise VisibilityError(
            f"missing permission to {', '.join(missing[:_SHOWN])}{more}; nothing was changed"
        )


async def _allowed(client: Client, access: Access) -> bool:
    attributes = {
        "verb": access.verb,
        "group": access.kind.api_version.rpartition("/")[0],
        "resource": access.kind.plural,
        "namespace": access.namespace,
        "name": access.name,
    }
    review = await client.create(
        SELF_ACCESS_REVIEW.path(), {"spec": {"resourceAttributes": attributes}}
    )
    return bool(review["status"]["allowed"])
