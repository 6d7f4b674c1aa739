"""Asks kube-apiserver, before anything is written, whether the user may do all of it."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from visibility.cluster.client import Client
from visibility.cluster.kinds import Kind
from visibility.errors import VisibilityError
from visibility.install.kinds import SELF_ACCESS_REVIEW
from visibility.install.manifests import Manifest

_SHOWN = 3


class Access(NamedTuple):
    verb: str
    kind: Kind
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        where = f" in {self.namespace}" if self.namespace else ""
        return f"{self.verb} {self.kind.plural}{where}"


def access_to(manifests: Iterable[Manifest], *verbs: str) -> list[Access]:
    return [
        Access(verb, each.kind, each.namespace, each.name) for each in manifests for verb in verbs
    ]


async def require(client: Client, needed: Iterable[Access]) -> None:
    accesses = list(dict.fromkeys(needed))
    verdicts = await asyncio.gather(*(_allowed(client, access) for access in accesses))
    refused = [str(access) for access, ok in zip(accesses, verdicts, strict=True) if not ok]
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
