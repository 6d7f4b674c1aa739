"""The virtual time of a simulation, and when each running Workload will end."""

import heapq

from visibility.model.kueue.workload import Workload


class Clock:
    def __init__(self, now: float = 0.0) -> None:
        self.now = now
        self._heap: list[tuple[float, str]] = []
        self._running: dict[str, tuple[float, Workload]] = {}

    def end_at(self, workload: Workload, end: float) -> None:
        self._running[workload.uid] = (end, workload)
        heapq.heappush(self._heap, (end, workload.uid))

    def cancel(self, workload: Workload) -> None:
        self._running.pop(workload.uid, None)

    def next_end(self) -> float | None:
        """When the next Workload ends. None if none runs."""
        heap, running = self._heap, self._running
        # One that was preempted has left its old end behind.
        while heap and running.get(heap[0][1], (None,))[0] != heap[0][0]:
            heapq.heappop(heap)
        return heap[0][0] if heap else None

    def advance(self, moment: float) -> list[Workload]:
        """Moves on to that time, and returns those that have ended, in order."""
        self.now, ended = moment, []
        while (end := self.next_end()) is not None and end <= moment:
            ended.append(self._running.pop(heapq.heappop(self._heap)[1])[1])
        return ended
