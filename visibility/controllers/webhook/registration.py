"""The webhook entries that select exactly the Jobs that we would manage.

They hold label selectors only, so no user's text is ever part of an expression.
"""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from visibility.cache.snapshot import Snapshot
from visibility.jobframework.scope import managed_namespaces
from visibility.model import names
from visibility.model.document import Document
from visibility.model.kueue.limits import Limit
from visibility.model.selectors import Requirement, Selector, render_selector

# Each entry repeats the CA bundle, and the whole configuration must fit in one object.
MOST_LIMIT_ENTRIES = 200
_MOST_LIMIT_BYTES = 400_000
_MOST_BYTES_PER_NAMESPACE = 8_000
_UNLABELLED = (Requirement(names.QUEUE_LABEL, "DoesNotExist"),)


class WebhookEntry(NamedTuple):
    name: str
    jobs: Selector
    namespaces: Selector
    only_defaults: bool = False
    """It just gives new Jobs a queue label, after which the first entry covers them."""


class Coverage(NamedTuple):
    entries: list[WebhookEntry]
    limits: set[Hashable]
    """The coverage of each limit that they cover."""


def coverage(snapshot: Snapshot) -> Coverage:
    """The entries needed besides the shipped one, which is for jobs with a queue label."""
    with_default = (Requirement(names.DEFAULT_QUEUE_LABEL, "Exists"),)
    entries = [WebhookEntry("default-queue", _UNLABELLED, with_default, True)]
    queues = snapshot.store.local_queues.values()
    if having := [q.namespace for q in queues if q.name == names.DEFAULT_QUEUE and not q.stopped]:
        entries.append(WebhookEntry("local-queue-default", _UNLABELLED, _named(having), True))
    every_job = snapshot.store.settings.manage_jobs_without_queue_name
    if every_job:
        entries.append(WebhookEntry("every-job", _UNLABELLED, ()))

    covered: set[Hashable] = set()
    spent, room = Counter[str](), len(entries) + MOST_LIMIT_ENTRIES
    for entry, limits in _limit_entries(snapshot):
        # Where every Job is covered already, a limit needs no entry of its own.
        if not every_job:
            payer, size = limits[0].namespace, len(repr(limits[0].selector))
            greedy = payer and spent[payer] + size > _MOST_BYTES_PER_NAMESPACE
            if greedy or len(entries) == room or spent.total() + size > _MOST_LIMIT_BYTES:
                continue
            spent[payer] += size
            entries.append(entry)
        covered |= {limit.coverage for limit in limits}
    return Coverage(entries, covered)


def _limit_entries(snapshot: Snapshot) -> Iterator[tuple[WebhookEntry, list[Limit]]]:
    """Entries with their limits: the admin's, then the oldest. Equal selectors share one."""
    limits = snapshot.limits
    found = [(x.selector, x.namespaces, x.name, [x]) for x in limits.in_force("")]
    alike: dict[Selector, list[Limit]] = {}
    namespaces = {namespace for namespace, _ in snapshot.store.namespaced_limits}
    namespaced = (x for namespace in namespaces for x in limits.in_force(namespace))
    for limit in sorted(namespaced, key=lambda x: (x.created, x.key)):
        alike.setdefault(limit.selector, []).append(limit)
    for selector, members in alike.items():
        found.append((selector, _named([x.namespace for x in members]), repr(selector), members))
    for jobs, where, identity, members in found:
        name = f"limit-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        yield WebhookEntry(name, (*jobs, *_UNLABELLED), where), members


def _named(namespaces: list[str]) -> Selector:
    return (Requirement(names.NAMESPACE_NAME_LABEL, "In", tuple(sorted(set(namespaces)))),)


def webhooks(
    snapshot: Snapshot, shipped: Document, entries: list[WebhookEntry], mutating: bool
) -> list[Document]:
    """A configuration's webhooks: copies of the shipped one that differ in their selectors."""
    managed = managed_namespaces(snapshot.store.settings)
    result = [shipped | {"namespaceSelector": render_selector(managed)}]
    for entry in entries:
        if mutating or not entry.only_defaults:
            only = {"operations": ["CREATE"]} if entry.only_defaults else {}
            changes = {
                "name": f"{entry.name}.{shipped['name']}",
                "objectSelector": render_selector(entry.jobs),
                "namespaceSelector": render_selector((*entry.namespaces, *managed)),
                "rules": [rule | only for rule in shipped["rules"]],
            }
            result.append(shipped | changes)
    return result
