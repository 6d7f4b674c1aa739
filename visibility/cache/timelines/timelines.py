"""Keeps the part of each timeline that the stored Workload does not tell.

In admit mode the leader soon stores that part in the Workload's status, which then counts on every
replica. Beside Kueue it stays in memory.
"""

from collections.abc import Callable

from cachetools import FIFOCache
from msgspec.structs import replace

from visibility.cache.table import Table
from visibility.cache.timelines.extension import extended, resized
from visibility.model import vocabulary
from visibility.model.kueue.timeline import Event, Timeline, WorkloadReference
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key

_DELETED_PREEMPTORS = 4096


class Timelines:
    def __init__(self, workloads: Table[Workload], clock: Callable[[], float]) -> None:
        self.clock = clock
        self._unsaved: dict[str, Timeline] = {}
        self._possible_preemptors: dict[str, Workload] = {}
        self._deleted = FIFOCache[str, WorkloadReference](_DELETED_PREEMPTORS)
        self.evicted: set[Key] = set()
        """The unfinished Workloads that have held quota, and hold none now."""
        self.on_deleted: list[Callable[[Workload], None]] = []
        """Called while the timeline of a deleted Workload is still known."""
        workloads.subscribe(self._workload_changed)

    def of(self, workload: Workload) -> Timeline:
        return self._unsaved.get(workload.uid) or extended(workload.timeline, workload)

    def with_names(self, workload: Workload) -> Timeline:
        """Its timeline with all that is known of its preemptors, whoever they belong to."""
        timeline = self.of(workload)
        if not timeline.evictions:
            return timeline
        return replace(timeline, events=tuple(map(self._with_name, timeline.events)))

    def is_unsaved(self, workload: Workload) -> bool:
        return workload.uid in self._unsaved

    def carried(self, old: Workload, new: Workload) -> Workload:
        """The next state of a Workload, with the timeline that it needs to lose nothing."""
        timeline = self._beyond_stored(old, new)
        return replace(new, timeline=timeline) if timeline else new

    def _beyond_stored(self, old: Workload, new: Workload) -> Timeline | None:
        if old.uid not in self._unsaved and not _may_lose_something(old, new):
            return None
        now = int(self.clock())
        timeline = extended(self.of(old), new, now)
        if old.pod_sets != new.pod_sets:
            timeline = resized(timeline, old, new, now)
        # The preemptor is not part of the stored object.
        stored = extended(new.timeline, replace(new, preemptor=None))
        return None if timeline == stored else timeline

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if new is None:
            assert old is not None
            self._forget(old)
            return
        if new.admission or new.announces_preemption or new.evicted:
            self._possible_preemptors[new.uid] = new
        if old is None and not new.conditions:
            return
        if new.condition(vocabulary.EVICTED) and not (new.admission or new.finished):
            self.evicted.add(new.key)
        else:
            self.evicted.discard(new.key)
        if old and old.timeline == new.timeline and (timeline := self._beyond_stored(old, new)):
            self._unsaved[new.uid] = timeline
        else:
            self._unsaved.pop(new.uid, None)

    def _forget(self, workload: Workload) -> None:
        for listener in self.on_deleted:
            listener(workload)
        self._unsaved.pop(workload.uid, None)
        self.evicted.discard(workload.key)
        if self._possible_preemptors.pop(workload.uid, None):
            self._deleted[workload.uid] = workload.reference

    def _with_name(self, event: Event) -> Event:
        if event.preemptor is None or event.preemptor.name:
            return event
        uid = event.preemptor.uid
        live = self._possible_preemptors.get(uid)
        if (found := live.reference if live else self._deleted.get(uid)) is None:
            return event
        # What counts is the priority that it had then.
        then = event.preemptor.priority
        return replace(event, preemptor=found if then is None else replace(found, priority=then))


def _may_lose_something(old: Workload, new: Workload) -> bool:
    """False for what most Workloads do: they wait, are admitted once, and finish."""
    if (old.held, old.active, old.pod_sets) != (new.held, new.active, new.pod_sets):
        return True
    if old.admission and (not new.admission or old.reclaimable != new.reclaimable):
        return True
    return any(each.condition(vocabulary.EVICTED) for each in (old, new))
