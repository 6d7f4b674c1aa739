"""How fast does a full queue drain, and how long does admission pause when the leader fails?"""

import itertools
import signal
import statistics
import time

from tests.support.cluster import eventually
from tests.support.product import OUR_API, Product
from tests.support.team import Team
from visibility.cluster import kinds
from visibility.sandbox import Sandbox, free_port

WAITING = 1000
FAILOVER_TARGET = 20


def full_queue(product):
    """Returns once every Workload has been told why it waits, so that no write is left over."""
    team = Team(product, WAITING, stopPolicy="Hold")
    for index in range(WAITING):
        team.add_workload(f"w{index}")
    eventually(lambda: team.condition(f"w{WAITING - 1}", "QuotaReserved"), interval=2, timeout=300)
    return team


def drain(team, on_progress=lambda left: None):
    """Lifts the hold. Returns the time and length of the queue at each read, and the latencies."""
    path = f"{OUR_API}/{team.cluster_path}/pendingworkloads"
    resume = {"spec": {"stopPolicy": "None"}}
    team.api.patch(kinds.CLUSTER_QUEUE.path(name=team.cluster_queue), resume)
    lengths, latencies = [(time.monotonic(), WAITING)], []
    while lengths[-1][1]:
        assert time.monotonic() < lengths[0][0] + 120, "the queue does not drain"
        asked = time.monotonic()
        left = team.api.get(path, limit=10)["total"]
        latencies.append(time.monotonic() - asked)
        lengths.append((time.monotonic(), left))
        on_progress(left)
        time.sleep(0.02)
    assert len(team.admitted()) == WAITING
    return lengths, latencies


def longest_pause(product, blow):
    """Strikes the leader when a third of the queue is admitted. Reads go to the follower."""
    product.server.stop()
    leader = product.serve(free_port())
    eventually(lambda: "leading as" in leader.output())
    product.serve()
    product.wait_until_available()
    lengths, _ = drain(
        full_queue(product), lambda left: left < WAITING * 2 / 3 and leader.send_signal(blow)
    )
    leader.kill()
    moves = [now for (_, before), (now, left) in itertools.pairwise(lengths) if left != before]
    return max(later - earlier for earlier, later in itertools.pairwise(moves))


def main():
    with Sandbox(scheduler=False, kubelet=False) as sandbox, Product(sandbox) as product:
        lengths, latencies = drain(full_queue(product))
        pauses = {
            blow.name: longest_pause(product, blow) for blow in (signal.SIGKILL, signal.SIGSTOP)
        }
    print("\n| measure | result |\n|---|---|")
    print(f"| admitting {WAITING:,} waiting Workloads | {lengths[-1][0] - lengths[0][0]:.1f} s |")
    median, worst = statistics.median(latencies) * 1000, max(latencies) * 1000
    print(f"| a read meanwhile: median; worst | {median:.0f} ms; {worst:.0f} ms |")
    for name, pause in pauses.items():
        print(f"| pause in admission after {name} of the leader | {pause:.1f} s |")
    print(f"\nThe target for a pause is at most {FAILOVER_TARGET} s.")
    return max(pauses.values()) <= FAILOVER_TARGET
