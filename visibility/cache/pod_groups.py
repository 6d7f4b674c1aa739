"""Keeps a table of pod groups in step with the table of the pods that we gate."""

from collections import Counter

from visibility.cache.table import Table, either
from visibility.jobframework.pods.group import PodGroup
from visibility.jobframework.pods.queued_pod import QueuedPod
from visibility.jobframework.registry import SHIPPED_ADAPTERS
from visibility.model.meta import Key


class PodGroups:
    def __init__(self, pods: Table[QueuedPod]) -> None:
        self.table = Table[PodGroup]()
        self._members: dict[Key, dict[str, QueuedPod]] = {}
        self._detached: dict[Key, dict[str, str]] = {}
        pods.subscribe(self._pod_changed)

    def detached_from(self, group: Key) -> Counter[str]:
        """By role, the pods of a group's parent that are queued by themselves."""
        return Counter(self._detached.get(group, {}).values())

    def _pod_changed(self, old: QueuedPod | None, new: QueuedPod | None) -> None:
        uid = either(old, new).uid
        if old and (left := _group_left(old)):
            del self._detached[left][uid]
            if not self._detached[left]:
                del self._detached[left]
        if new and (left := _group_left(new)):
            self._detached.setdefault(left, {})[uid] = new.role
        # A pod without a role has the label, but no webhook has gated it.
        before, after = (pod.workload_key if pod and pod.role else None for pod in (old, new))
        if before:
            del self._members[before][uid]
        if new and after:
            self._members.setdefault(after, {})[uid] = new
        for key in dict.fromkeys(filter(None, (before, after))):
            if members := self._members[key]:
                self.table.put(PodGroup.of(members.values()))
            else:
                del self._members[key]
                self.table.remove(key)


def _group_left(pod: QueuedPod) -> Key | None:
    if pod.group or pod.parent is None or pod.deleting or pod.outcome:
        return None
    framework, name, uid, replica = pod.parent
    adapter = SHIPPED_ADAPTERS.get(framework)
    return (pod.namespace, adapter.workload_name(name, uid, replica)) if adapter else None
