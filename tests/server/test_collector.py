import subprocess
import sys
from pathlib import Path

# A process of its own, since the collector is shared by all that runs in one.
PROGRAM = """
import gc
from visibility.server.collector import FullCollectionThrottle

now, full = 0, 0

def each_full_one_takes_a_second(phase, info):
    global now, full
    if phase == "stop" and info["generation"] == 2:
        now, full = now + 1, full + 1

def read_pages():
    for _ in range(30):
        page = [[] for _ in range(50_000)]
    print(full)

gc.collect()
gc.callbacks += [each_full_one_takes_a_second, FullCollectionThrottle(lambda: now)]
read_pages()
now += 199
read_pages()
now += 2
read_pages()
"""


def test_a_slow_full_collection_is_followed_by_a_rest_that_ends():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert printed.split() == ["1", "1", "2"]


FILLING = """
import gc
from tests.support.objects import workload
from visibility.cache.store import Store
from visibility.model.kueue.workload_codec import parse_workload
from visibility.server.collector import tune

tuned = Store()
tune(tuned)
for store in (tuned, Store()):
    record = parse_workload(workload("new"))
    store.workloads.put(record)
    dicts = (each for each in gc.get_objects() if type(each) is dict)
    print(sum(each.get(record.key) is record for each in dicts))
"""


def test_the_collector_does_not_go_through_the_tables():
    root = Path(__file__).parents[2]
    printed = subprocess.check_output([sys.executable, "-c", FILLING], text=True, cwd=root)
    assert printed.split() == ["0", "1"]
