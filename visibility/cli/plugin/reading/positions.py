"""Reads QueuePositions."""

import copy
import time
from typing import TYPE_CHECKING

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.kube.client import Client, path
from visibility.cli.plugin.reading import pod_groups, unqueued
from visibility.cli.plugin.reading.routes import API_VERSION, OURS, NotInstalledError, needing
from visibility.cli.plugin.reading.targets import WORKLOAD, Scope, Target, name_of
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
        self.client = Client(options.connection)
        self.namespace = "" if options.all_namespaces else self.client.namespace
        self._or_kueue = or_kueue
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
                    items, version = self.client.collect(route, scope.query)
                typed = {"apiVersion": API_VERSION, "kind": "QueuePosition"}
                return sorted((typed | item for item in items), key=in_order), version
            except NotInstalledError:
                if not self._or_kueue:
                    raise
            from visibility.cli.plugin.reading.kueue import Kueue

            self._kueue = Kueue(self.client)
        return sorted(self._kueue.select(scope), key=in_order), None

    def find(self, target: Target) -> list[Document]:
        """The target's position. There is more than one only across namespaces."""
        for pause in (*_PAUSES_FOR_A_NEW_JOB, 0):
            for field in target.fields:
                items, _ = self.select(Scope(self.namespace, fields={field: target.name}))
                if found := target.pick(items, field):
                    return found
            outsider = self.namespace and unqueued.look_up(self.client, self.namespace, target)
            if not outsider and (in_group := self._of_pod_group(target)):
                return in_group
            if not outsider:
                raise VisibilityError(self._unknown(target))
            if outsider["phase"] != "Waiting" or "reason" in outsider:
                break
            time.sleep(pause)
        assert outsider
        return [outsider]

    def _of_pod_group(self, target: Target) -> list[Document]:
        """The position of the group that the target is, or is a Pod of."""
        if not self.namespace or target.kind not in ("", WORKLOAD, "pod", "pods", "po"):
            return []
        group = target.name
        if target.kind != WORKLOAD:
            group = pod_groups.group_of(self.client, self.namespace, target.name) or group
        scope = Scope(self.namespace, fields={"metadata.name": group})
        items = self.select(scope)[0] or pod_groups.incomplete(self.client, scope)
        return Target(WORKLOAD, group).pick(items, "metadata.name")

    def _unknown(self, target: Target) -> str:
        from difflib import get_close_matches

        if not self.namespace:
            return f"no {target} is waiting or running in any namespace"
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
