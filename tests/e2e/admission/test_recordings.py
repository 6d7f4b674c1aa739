"""The recordings at once, in lock step, on a control plane without a Job controller."""

import itertools
import time

import pytest

from tests.support.cluster import eventually
from tests.support.depth import share
from tests.support.product import KUEUE_API, Product, collection
from tests.support.recordings import RECORDINGS
from tests.support.team import is_running
from visibility.model import kinds
from visibility.model.times import format_time
from visibility.sandbox import Sandbox

KINDS = {kind.name: kind for kind in (kinds.JOB, kinds.LOCAL_QUEUE, kinds.CLUSTER_QUEUE)}
# There are three of each kind.
CHOSEN = dict(share(sorted(RECORDINGS.items()), one_in=3))


@pytest.mark.timeout(900)
def test_every_recording_replays_exactly():
    with (
        Sandbox(controller_manager=False, scheduler=False, kubelet=False) as sandbox,
        Product(sandbox) as product,
    ):
        api = product.api
        for document in itertools.chain(*(r["objects"] for r in CHOSEN.values())):
            assert api.request("POST", collection(document), document).status in (201, 409)
        checked = 0
        for index in range(max(len(r["steps"]) for r in CHOSEN.values())):
            steps = {n: r["steps"][index] for n, r in CHOSEN.items() if index < len(r["steps"])}
            for step in steps.values():
                take(api, step)
            eventually(lambda steps=steps: differences(api, steps), {}, interval=0.4)
            # The second between steps also shows that this was the state at rest.
            time.sleep(1)
            assert differences(api, steps) == {}, f"step {index}"
            checked += len(steps)
        assert checked == (477 if CHOSEN == RECORDINGS else 162)
        assert "WARNING" not in product.server.output()


def take(api, step):
    if "submit" in step:
        api.create(collection(step["submit"]), step["submit"])
    elif "finish" in step:
        now = format_time(time.time())
        conditions = [{"type": t, "status": "True"} for t in ("SuccessCriteriaMet", "Complete")]
        status = {"startTime": now, "completionTime": now, "conditions": conditions}
        api.patch(kinds.JOB.path(*step["finish"].split("/"), "status"), {"status": status})
    else:
        target = step["patch"]
        path = KINDS[target["kind"]].path(target.get("namespace", ""), target["name"])
        api.patch(path, target["merge"])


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
