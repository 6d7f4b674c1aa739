"""How long does admission pause when the leader fails?"""

import itertools
import signal
import time

from tests.bench.report import Targets
from tests.support.cluster import eventually
from tests.support.product import OUR_API, Product
from tests.support.team import Team
from visibility.model import kinds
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


def drain(team, on_progress):
    """Lifts the hold. Returns the time and the length of the queue at each read."""
    path = f"{OUR_API}/{team.cluster_path}/pendingworkloads"
    resume = {"spec": {"stopPolicy": "None"}}
    team.api.patch(kinds.CLUSTER_QUEUE.path(name=team.cluster_queue), resume)
    lengths = [(time.monotonic(), WAITING)]
    while lengths[-1][1]:
        assert time.monotonic() < lengths[0][0] + 120, "the queue does not drain"
        left = team.api.get(path, limit=10)["total"]
        lengths.append((time.monotonic(), left))
        on_progress(left)
        time.sleep(0.02)
    assert len(team.admitted()) == WAITING
    return lengths


def longest_pause(product, blow):
    """Strikes the leader when a third of the queue is admitted. Reads go to the follower."""
    product.server.stop()
    leader = product.serve(free_port())
    eventually(lambda: "leading as" in leader.output())
    product.serve()
    product.wait_until_available()
    lengths = drain(
        full_queue(product), lambda left: left < WAITING * 2 / 3 and leader.send_signal(blow)
    )
    leader.kill()
    moves = [now for (_, before), (now, left) in itertools.pairwise(lengths) if left != before]
    return max(later - earlier for earlier, later in itertools.pairwise(moves))


def main():
    targets = Targets()
    with Sandbox(scheduler=False, kubelet=False) as sandbox, Product(sandbox) as product:
        for blow in (signal.SIGKILL, signal.SIGSTOP):
            measure = f"pause in admission after {blow.name} of the leader"
            targets.at_most(measure, longest_pause(product, blow), FAILOVER_TARGET, " s", 1)
    return targets.report()
