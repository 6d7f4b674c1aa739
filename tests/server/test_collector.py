import subprocess
import sys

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
