"""The recordings at once, in lock step, on a control plane without a Job controller."""

import time

import pytest

from tests.support.cluster import eventually
from tests.support.depth import share
from tests.support.product import KUEUE_API, Product
from tests.support.recordings import FAIR_SHARING, RECORDINGS, create, take
from tests.support.team import is_running
from visibility.model import kinds
from visibility.sandbox import Sandbox

# There are three or four of each kind.
CHOSEN = dict(share(sorted(RECORDINGS.items()), one_in=3))


@pytest.mark.timeout(900)
def test_every_recording_replays_exactly():
    with (
        Sandbox(controller_manager=False, scheduler=False, kubelet=False, nodes=()) as sandbox,
        Product(sandbox) as product,
    ):
        checked = 0
        # The scenarios of one setting are at rest, and stay so, before the next is put in force.
        for settings in ("", FAIR_SHARING):
            if settings:
                product.configure(settings)
            chosen = {n: r for n, r in CHOSEN.items() if r["settings"] == settings}
            checked += replay(product, chosen)
        assert checked == sum(len(recording["steps"]) for recording in CHOSEN.values())
        assert "WARNING" not in product.server.output()


def replay(product, chosen):
    api, checked = product.api, 0
    create(
        api, documents := [each for recording in chosen.values() for each in recording["objects"]]
    )
    if nodes := sum(document["kind"] == "Node" for document in documents):
        eventually(lambda: "placement knows" in product.server.output())
        assert len(api.items(kinds.NODE.path())) == nodes
        time.sleep(1)
    for index in range(max(len(r["steps"]) for r in chosen.values())):
        steps = {n: r["steps"][index] for n, r in chosen.items() if index < len(r["steps"])}
        for step in steps.values():
            take(api, step)
        eventually(lambda steps=steps: differences(api, steps), {}, interval=0.4)
        # The second between steps also shows that this was the state at rest.
        time.sleep(1)
        assert differences(api, steps) == {}, f"step {index}"
        checked += len(steps)
    return checked


def differences(api, steps):
    jobs = list(filter(is_running, api.items(kinds.JOB.path())))
    found = {}
    for name, step in steps.items():
        seen = {
            "running": {
                f"{job['metadata']['namespace']}/{job['metadata']['name']}": {
                    "parallelism": job["spec"]["parallelism"],
                    "nodeSelector": job["spec"]["template"]["spec"].get("nodeSelector", {}),
                }
                for job in jobs
                if job["metadata"]["namespace"].startswith(f"{name}-")
            },
            "pending": {queue: pending(api, queue) for queue in step["expect"]["pending"]},
        }
        if seen != step["expect"]:
            found[name] = {"seen": seen, "expected": step["expect"]}
    return found


def pending(api, queue):
    items = api.items(f"{KUEUE_API}/clusterqueues/{queue}/pendingworkloads")
    metadata = [item["metadata"] for item in items]
    return [f"{m['namespace']}/{m['ownerReferences'][0]['name']}" for m in metadata]
