"""The webhook entries that select exactly the objects that we would manage.

They hold label selectors only, so no user's text is ever part of an expression.
"""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from visibility.cache.snapshot import Snapshot
from visibility.jobframework.scope import managed_namespaces, manages_every_job
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.kinds import Kind
from visibility.model.kueue.limits import Limit
from visibility.model.selectors import Requirement, Selector, render_selector

# Each entry repeats the CA bundle, and the whole configuration must fit in one object.
MOST_LIMIT_ENTRIES = 200
_MOST_LIMIT_BYTES = 400_000
_MOST_BYTES_PER_NAMESPACE = 8_000
CRON_JOBS = "cron-jobs"
_LABELLED = (Requirement(names.QUEUE_LABEL, "Exists"),)
_MANAGED = (Requirement(names.MANAGED_LABEL, "Exists"),)
_UNLABELLED = (Requirement(names.QUEUE_LABEL, "DoesNotExist"),)


class WebhookEntry(NamedTuple):
    name: str
    jobs: Selector
    namespaces: Selector
    kinds: tuple[Kind, ...]
    only_new: bool = False
    """It is for new objects without a queue label. Once they have one, another covers them."""
    validates: bool = True
    gating: bool = False
    """Its kinds are held by gating pods, which the system's namespaces are always exempt from."""


class Coverage(NamedTuple):
    entries: list[WebhookEntry]
    limits: set[Hashable]
    """The coverage of each limit that they cover."""


def coverage(snapshot: Snapshot) -> Coverage:
    """The entries needed besides the shipped one, which is for Jobs with a queue label."""
    adapters = snapshot.store.registry.enabled.values()
    suspending = tuple(adapter.kind for adapter in adapters if adapter.suspend_path)
    gating = tuple(adapter.kind for adapter in adapters if not adapter.suspend_path)
    entries = [*_entries(snapshot, suspending, False), *_entries(snapshot, gating, True)]
    if gating:
        # A parent puts this label on its pods, which may have no queue label.
        selector = _MANAGED + (_UNLABELLED if kinds.POD in gating else ())
        entries.append(WebhookEntry("managed-pods", selector, (), (kinds.POD,), gating=True))
    every_job = snapshot.store.settings.manage_jobs_without_queue_name or not suspending

    covered: set[Hashable] = set()
    spent, room = Counter[str](), len(entries) + MOST_LIMIT_ENTRIES
    for entry, limits in _limit_entries(snapshot, suspending):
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


def _entries(snapshot: Snapshot, covered: tuple[Kind, ...], gating: bool) -> Iterator[WebhookEntry]:
    def entry(name: str, jobs: Selector, namespaces: Selector = ()) -> WebhookEntry:
        return WebhookEntry(name + "-pods" * gating, jobs, namespaces, covered, gating=gating)

    if not covered:
        return
    if others := tuple(kind for kind in covered if kind != kinds.JOB):
        yield entry("labelled", _LABELLED)._replace(kinds=others)
        # Jobs are among its kinds so that those of a queued owner get its queue label.
        requiring = (Requirement(names.REQUIRE_QUEUE_LABEL, "In", ("true",)),)
        yield entry("require-queue", _UNLABELLED, requiring)._replace(only_new=True)
    with_default = {"default-queue": (Requirement(names.DEFAULT_QUEUE_LABEL, "Exists"),)}
    queues = snapshot.store.local_queues.values()
    having = [q.namespace for q in queues if q.name == names.DEFAULT_QUEUE and not q.stopped]
    named = {"local-queue-default": _named(having)} if having else {}
    for name, namespaces in (*with_default.items(), *named.items()):
        yield entry(name, _UNLABELLED, namespaces)._replace(only_new=True, validates=False)
    if manages_every_job(snapshot.store.settings, gating):
        yield entry("every-job", _UNLABELLED)


def _limit_entries(
    snapshot: Snapshot, covered: tuple[Kind, ...]
) -> Iterator[tuple[WebhookEntry, list[Limit]]]:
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
        yield WebhookEntry(name, (*jobs, *_UNLABELLED), where, covered), members


def _named(namespaces: list[str]) -> Selector:
    return (Requirement(names.NAMESPACE_NAME_LABEL, "In", tuple(sorted(set(namespaces)))),)


def webhooks(
    snapshot: Snapshot, shipped: Document, entries: list[WebhookEntry], mutating: bool
) -> list[Document]:
    """A configuration's webhooks: copies of the shipped one that differ in their selectors."""
    settings = snapshot.store.settings
    jobs = [kinds.JOB] if names.BATCH_FRAMEWORK in snapshot.store.registry.enabled else []
    changes: Document = {"namespaceSelector": render_selector(managed_namespaces(settings))}
    result = [{k: v for k, v in (shipped | changes | {"rules": _rules(jobs)}).items() if v}]
    for entry in entries:
        if mutating or entry.validates:
            namespaces = (*entry.namespaces, *managed_namespaces(settings, entry.gating))
            changes = {
                "name": f"{entry.name}.{shipped['name']}",
                "objectSelector": render_selector(entry.jobs),
                "namespaceSelector": render_selector(namespaces),
                "rules": _rules(entry.kinds, entry.only_new, resizes=not mutating),
            }
            result.append(shipped | changes)
    if mutating and jobs:
        result.append(_for_cron_jobs(result[0]))
    return result


def _for_cron_jobs(of_jobs: Document) -> Document:
    """It only records a submitter, so CronJobs may pass without it while we are down."""
    changes = {
        "name": f"{CRON_JOBS}.{of_jobs['name']}",
        "rules": _rules([kinds.CRON_JOB]),
        # No selector can see the labels of a jobTemplate.
        "objectSelector": {},
        "failurePolicy": "Ignore",
        "timeoutSeconds": 2,
    }
    return of_jobs | changes


def _rules(
    covered: Iterable[Kind], only_new: bool = False, resizes: bool = False
) -> list[Document]:
    return [
        {
            "apiGroups": [kind.group],
            "apiVersions": [kind.api_version.rpartition("/")[2]],
            "resources": [kind.plural, *["pods/resize"] * (resizes and kind == kinds.POD)],
            "operations": ["CREATE"] if only_new else ["CREATE", "UPDATE"],
            "scope": "Namespaced",
        }
        for kind in covered
    ]
