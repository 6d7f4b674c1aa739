"""Times one client's requests, and charges the server's CPU to them."""

import random
import statistics
import time
from collections import defaultdict

from tests.bench.usage import cpu_seconds


class Samples:
    """In milliseconds, by any key."""

    def __init__(self):
        self._rng = random.Random(0)
        self._cpu, self._latency = defaultdict(list), defaultdict(list)

    def take(self, key, api, read, size, requests, pid=None):
        before = cpu_seconds(pid) if pid else 0
        for _ in range(requests):
            path, check = read(size, self._rng)
            started = time.perf_counter()
            response = api.request("GET", path)
            self._latency[key].append((time.perf_counter() - started) * 1000)
            assert response.status == 200, response.text
            check(response.json())
        if pid:
            self._cpu[key].append((cpu_seconds(pid) - before) / requests * 1000)

    def cpu(self, *key):
        """Per request: the median of the rounds. None if no process was named."""
        return statistics.median(self._cpu[key]) if self._cpu[key] else None

    def latency(self, *key):
        return statistics.median(self._latency[key])
