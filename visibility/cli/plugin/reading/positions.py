"""Reads QueuePositions."""

import copy
import time
from typing import TYPE_CHECKING

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.kube.client import path
from visibility.cli.plugin.kube.connect import connect
from visibility.cli.plugin.reading import objects, relatives, unqueued
from visibility.cli.plugin.reading.routes import API_VERSION, OURS, NotInstalledError, needing
from visibility.cli.plugin.reading.scopes import require_existing
from visibility.cli.plugin.reading.targets import (
    PARENTS,
    WORKLOAD,
    Scope,
    Target,
    name_of,
    target_for,
)
from visibility.errors import VisibilityError
from visibility.model.document import Document

if TYPE_CHECKING:
    from visibility.cli.plugin.reading.kueue import Kueue

RESOURCE = "queuepositions"

# A Job that was submitted a moment ago has no Workload yet.
_PAUSES_FOR_A_NEW_JOB = (0.1, 0.3, 0.6, 1.0, 1.0)
_PHASES = {"Waiting": 0, "Reserved": 1}


class Positions:
    def __init__(self, options: Options, *, or_kueue: bool = False) -> None:
        self.client = connect(options)
        self.namespace = "" if options.all_namespaces else self.client.namespace
        self._or_kueue = or_kueue
        # A watch has neither, and its first event would seem to be a change.
        self._details = {}
        if options.command == "why" and not options.watch:
            self._details = {"showOthers": "true", "detail": "true" * options.selects}
        self._or_records = options.command == "why" or options.for_ == "finished"
        self._kueue: Kueue | None = None

    def fork(self) -> "Positions":
        """A copy for another thread."""
        twin = copy.copy(self)
        twin.client, twin._kueue = self.client.fork(), None
        return twin

    def select(self, scope: Scope) -> tuple[list[Document], str | None]:
        """The positions in order, and the version to watch from, or None if there is no watch."""
        if self._kueue is None:
            try:
                with needing(self.client, RESOURCE):
                    route = path(OURS, scope.namespace, RESOURCE)
                    items, version = self.client.collect(route, scope.query | self._details)
                typed = {"apiVersion": API_VERSION, "kind": "QueuePosition"}
                return sorted((typed | item for item in items), key=in_order), version
            except NotInstalledError:
                if not self._or_kueue or scope.fields.get("submitter"):
                    raise
            from visibility.cli.plugin.reading.kueue import Kueue

            self._kueue = Kueue(self.client)
        return sorted(self._kueue.select(scope), key=in_order), None

    def find(self, target: Target, *, or_relatives: bool = True) -> list[Document]:
        """The target's position, or those of what it belongs to or consists of."""
        fields = [] if target.kind in PARENTS and self.namespace else target.fields
        for pause in (*_PAUSES_FOR_A_NEW_JOB, 0):
            for field in fields:
                items, _ = self.select(Scope(self.namespace, fields={field: target.name}))
                if found := target.pick(items, field):
                    return found
            found = self._unlisted(target, or_relatives) if self.namespace else []
            if not (found := self._recorded(target, found) if self._or_records else found):
                raise VisibilityError(self._unknown(target))
            if not unqueued.is_on_its_way(found[0]):
                break
            time.sleep(pause)
        return found

    def _recorded(self, target: Target, found: list[Document]) -> list[Document]:
        """Adds what the records tell of a Job that has finished, or is gone."""
        from visibility.cli.plugin.reading import records

        if not found:
            return list(filter(None, [records.position_of(self.client, self.namespace, target)]))
        return [
            records.with_past(self.client, item, target_for(item))
            if item["phase"] == unqueued.FINISHED
            else item
            for item in found
        ]

    def _unlisted(self, target: Target, or_relatives: bool) -> list[Document]:
        client, namespace = self.client, self.namespace

        def select(scope: Scope) -> list[Document]:
            return self.select(scope)[0]

        document = None if target.kind == WORKLOAD else objects.find(client, namespace, target)
        if document is None:
            if target.kind not in ("", WORKLOAD):
                return []
            workload = unqueued.of_workload(client, namespace, target.name)
            return (
                [workload]
                if workload
                else relatives.of_group(client, select, namespace, target.name)
            )
        if not or_relatives:
            return [unqueued.of_object(client, [document])]
        chain = list(objects.with_owners(client, document))
        return (
            relatives.of_ancestors(client, select, chain)
            or relatives.of_dependants(client, select, document)
            or [unqueued.of_object(client, chain)]
        )

    def _unknown(self, target: Target) -> str:
        from difflib import get_close_matches

        if not self.namespace:
            return f"no {target} is waiting or running in any namespace"
        require_existing(self.client, Scope(self.namespace))
        route = path(OURS, self.namespace, RESOURCE)
        page = {} if self._kueue else self.client.get(route, {"limit": 500})
        near = get_close_matches(target.name, map(name_of, page.get("items") or ()), 1, 0.75)
        hint = f"; did you mean {near[0]}?" if near else ""
        return f"there is no {target} in namespace {self.namespace}{hint}"


def in_order(item: Document) -> tuple[object, ...]:
    """A sort key. By ClusterQueue: those in its order, those outside it, then holders of quota."""
    limits = item.get("limits") or [{}]
    position = item.get("positionInClusterQueue", limits[0].get("position"))
    return (
        not item.get("clusterQueueName"),
        item.get("clusterQueueName", ""),
        _PHASES.get(item["phase"], len(_PHASES)),
        position is None,
        position or 0,
        item.get("since") or "",
        item["metadata"]["name"],
    )
