"""Follows an optional kind that is not served, which is empty for as long as it has no CRD.

A 404 does not show that. It also comes from a CRD whose version is switched off but whose objects
still exist, and from a kube-apiserver that has lost etcd. So the CRD is followed instead.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator

from visibility.kube.client import Client
from visibility.kube.informers.freshness import Target
from visibility.kube.informers.watch import EventType, WatchEvent, follow, only
from visibility.model import kinds

log = logging.getLogger(__name__)

RETRY_SECONDS = 2.0


def definition(kind: kinds.Kind) -> Target:
    return Target(kinds.CRD.path(), only(f"{kind.plural}.{kind.api_version.split('/')[0]}"))


async def follow_crd(client: Client, kind: kinds.Kind, version: str) -> AsyncGenerator[WatchEvent]:
    """Yields the events of an empty list, and ends when the CRD exists."""
    async with contextlib.aclosing(follow(client, *definition(kind), version)) as stream:
        async for event in stream:
            if event.type is EventType.PUT:
                break
            if event.type is EventType.LISTED:
                log.info("the cluster has no CRD for %s, which count as empty", kind.plural)
            yield event
        else:
            return
    yield WatchEvent(EventType.LISTING, {})
    log.info("waiting for the CRD of %s to serve a version that we can read", kind.plural)
    await asyncio.sleep(RETRY_SECONDS)
