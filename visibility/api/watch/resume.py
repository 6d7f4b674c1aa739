"""Works out what a client has from its resourceVersion, whichever replica gave it that."""

import asyncio
import time
from typing import NamedTuple

from visibility.api.lists.selection import Selection
from visibility.api.lists.versions import UNKNOWN, Version, too_old
from visibility.api.source import Source
from visibility.api.watch.sent import SentObjects
from visibility.insight.insight import Insight
from visibility.insight.positions.index import identity
from visibility.insight.positions.journal import JournalEntry
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.pacing import Pacer

# How long this replica may lag behind the one that answered the list.
_LAG_SECONDS, _POLL_SECONDS = 2.0, 0.1


class Resumed(NamedTuple):
    departed: list[Workload]
    """The client may have these, and they are gone."""
    current: bool
    """Whether it has everything else just as it is now."""


async def resume(
    source: Source, selection: Selection, version: Version, sent: SentObjects
) -> Resumed:
    """Fills `sent` with what the client has, as of the moment when this returns."""
    if version.content == 0:
        return Resumed([], current=False)
    insight, pacer = await source.insight(), Pacer()
    journal = insight.position_index.journal
    for _ in range(int(_LAG_SECONDS / _POLL_SECONDS)):
        if _changes(insight, selection, version) is not None or _only_object(selection):
            break
        await asyncio.sleep(_POLL_SECONDS)

    started, state = Version(journal.mark(selection.namespace), 0), insight.reader.revision
    keys, length = [], journal.length
    for key in selection.candidates():
        if workload := selection.find(key):
            keys.append(key)
            if version.content != UNKNOWN:
                position = insight.position(workload, time.time())
                fingerprint = source.render(position, set()).fingerprint
                sent.put(key, fingerprint, position.phase, position.why.reason)
        await source.yield_if_due(pacer)

    if sent.content == version.content:
        if (state, length) == (insight.reader.revision, journal.length):
            return Resumed([], current=True)
        version = started
    else:
        for key in keys:
            sent.put(key, UNKNOWN)
            await pacer.yield_if_due()
    if (changes := _changes(insight, selection, version)) is not None:
        return Resumed(_rewind(selection, changes, version, sent), current=False)
    if not (selection.namespace and selection.name):
        raise too_old()
    # The client has one object, so no journal is needed to tell what it missed.
    only = Workload(namespace=selection.namespace, name=selection.name)
    sent.put(only.key, UNKNOWN)
    return Resumed([] if _only_object(selection) else [only], current=False)


def _only_object(selection: Selection) -> Workload | None:
    return selection.find((selection.namespace, selection.name or ""))


def _changes(insight: Insight, selection: Selection, version: Version) -> list[JournalEntry] | None:
    journal = insight.position_index.journal
    entries = journal.since(selection.namespace, version.mark, exact=version.exact)
    if entries and selection.follows_routes and any(entry.rerouted for entry in entries):
        return None
    return entries


def _rewind(
    selection: Selection, changes: list[JournalEntry], version: Version, sent: SentObjects
) -> list[Workload]:
    """Takes the journal's changes back out of `sent`. Returns those that have departed."""
    had: dict[Key, list[Workload]] = {}
    for namespace, name, old, *_ in changes:
        if name and not (version.exact and (namespace, name) in had):
            versions = had.setdefault((namespace, name), [])
            versions += [old] if old and selection.has(old) else []
    departed = []
    for key, versions in had.items():
        if not versions:
            if version.exact:
                sent.discard(key)
            continue
        sent.put(key, UNKNOWN)
        now = selection.find(key)
        if now is None or identity(now) != identity(versions[0]):
            departed.append(versions[0])
    return departed
