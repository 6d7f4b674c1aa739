"""`python -m tests.peer`: plays random scenarios against Kueue, and previews each Job first."""

import argparse
import gzip
import shlex
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import orjson

from tests.bench.race.systems import Peer
from tests.bench.report import Targets, progress
from tests.peer import FIXTURE, agrees
from tests.peer.scenarios import PRIORITIES, Scenario
from tests.support import objects
from tests.support.cluster import eventually
from tests.support.product import OUR_API, Product
from tests.support.recordings import FAIR_SHARING, create, take
from visibility.install.kueue_settings import USUAL_NAME
from visibility.model import kinds
from visibility.model.meta import key_of
from visibility.model.settings.of_kueue import KEY
from visibility.sandbox import Sandbox

_QUIET_SECONDS, _PATIENCE = 1.4, 20
# Kueue slows down with all that waits, so each so many get a control plane of their own.
_SCENARIOS, _STEPS = 30, 21
_METADATA = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}


class Run:
    def __init__(self, product, scenarios):
        self._product, self._api = product, product.api
        self._scenarios = {scenario.name: scenario for scenario in scenarios}
        self._workloads, self._versions = {}, {}
        self.recorded = {s.name: {"objects": list(s.objects()), "steps": []} for s in scenarios}
        self.previews = []
        """Each with the name of its Job, and the Workload that Kueue made of that."""

    def prepare(self):
        self._product.create(*(objects.priority_class(*each) for each in PRIORITIES.items()))
        for recording in self.recorded.values():
            create(self._api, recording["objects"])

        def inactive():
            queues = self._api.items(kinds.CLUSTER_QUEUE.path())
            return [q for q in queues if "Ready" not in str(q.get("status", {}).get("conditions"))]

        eventually(inactive, [])
        eventually(lambda: "placement knows" in self._product.server.output())

    def step(self):
        """One step in each scenario. One in which Kueue preempts without end is given up."""
        steps = {name: self._choose(scenario) for name, scenario in self._scenarios.items()}
        with ThreadPoolExecutor(4) as threads:
            previews = dict(zip(steps, threads.map(self._preview, steps.values()), strict=True))
            list(threads.map(lambda step: take(self._api, step), steps.values()))
        before, restless = self._workloads, self._settle(steps)
        for name in restless:
            progress(f"Kueue does not come to rest in {name}")
            for queue in self._scenarios.pop(name).queues:
                self._api.patch(
                    kinds.CLUSTER_QUEUE.path(name=queue), {"spec": {"stopPolicy": "Hold"}}
                )
        for name in self._scenarios:
            ours = {key: w for key, w in self._workloads.items() if _scenario_of(key) == name}
            changed = [w for key, w in ours.items() if before.get(key) != w]
            self.recorded[name]["steps"].append(steps[name] | {"workloads": changed})
            if job := steps[name].get("submit"):
                self.previews.append((key_of(job), previews[name], ours[key_of(job)]))

    def _choose(self, scenario):
        running = [
            "/".join(key)
            for key, workload in sorted(self._workloads.items())
            if key[0] in scenario.queues and _holds_quota(workload)
        ]
        done = scenario.to_finish(running)
        return {"finish": done} if done else {"submit": scenario.job()}

    def _preview(self, step):
        if job := step.get("submit"):
            path = f"{OUR_API}/namespaces/{job['metadata']['namespace']}/queuepreviews"
            return self._api.create(path, {"spec": {"job": job}})["status"]
        return None

    def _settle(self, steps):
        """Returns the scenarios that still change when patience is at an end."""
        began = time.monotonic()
        changed_at = dict.fromkeys(self._scenarios, began)
        awaited = [key_of(step["submit"]) for step in steps.values() if "submit" in step]
        while True:
            time.sleep(0.5)
            before, asked = self._versions, time.monotonic()
            page = self._api.request("GET", kinds.WORKLOAD.path(), headers=_METADATA).json()
            self._versions = {_job_of(w): w["metadata"]["resourceVersion"] for w in page["items"]}
            moved = [key for key, version in self._versions.items() if before.get(key) != version]
            moved += (key for key in awaited if key not in self._versions)
            changed_at |= {name: asked for name in map(_scenario_of, moved) if name in changed_at}
            restless = [name for name, at in changed_at.items() if asked - at < _QUIET_SECONDS]
            if not restless or asked - began > _PATIENCE:
                stored = self._api.items(kinds.WORKLOAD.path())
                self._workloads = {_job_of(workload): _trimmed(workload) for workload in stored}
                return restless


def _job_of(workload):
    return workload["metadata"]["namespace"], workload["metadata"]["ownerReferences"][0]["name"]


def _trimmed(workload):
    return workload | {
        "metadata": {k: v for k, v in workload["metadata"].items() if k != "managedFields"}
    }


def _scenario_of(key):
    return key[0].partition("-")[0]


def _holds_quota(workload):
    conditions = workload.get("status", {}).get("conditions", ())
    true = {each["type"] for each in conditions if each["status"] == "True"}
    return "Admitted" in true and "Finished" not in true


def play(peer, scenarios):
    with Sandbox(controller_manager=False, scheduler=False, kubelet=False, nodes=()) as sandbox:
        peer.start(sandbox)
        with Product(sandbox, "observe") as product:
            metadata = {"name": USUAL_NAME, "namespace": "kueue-system"}
            source = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
            product.create(
                objects.namespace("kueue-system"), source | {"data": {KEY: FAIR_SHARING}}
            )
            run = Run(product, scenarios)
            run.prepare()
            for _ in range(_STEPS):
                run.step()
                agreeing = sum(agrees(preview, stored) for _, preview, stored in run.previews)
                progress(f"{agreeing} of {len(run.previews)} previews agree")
            for line in product.scrape().splitlines():
                if line.startswith("queue_visibility_kueue_decisions"):
                    progress(line)
    return run


def main():
    parser = argparse.ArgumentParser("python -m tests.peer", description=__doc__)
    help_ = f"runs Kueue for batch/job against $KUBECONFIG, with {FAIR_SHARING}"
    parser.add_argument("--peer-command", type=shlex.split, required=True, help=help_)
    parser.add_argument("--peer-crds", type=Path, required=True, help="holds its CRDs")
    parser.add_argument("--submissions", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", action="store_true", help="replace the fixture")
    options = parser.parse_args()
    peer, recorded, previews = Peer(options.peer_command, options.peer_crds), {}, []
    while len(previews) < options.submissions:
        numbers = range(len(recorded), len(recorded) + _SCENARIOS)
        run = play(peer, [Scenario(number, options.seed) for number in numbers])
        recorded |= run.recorded
        previews += run.previews
        if options.save:
            FIXTURE.write_bytes(gzip.compress(orjson.dumps(recorded), mtime=0))
    wrong = [(key, preview) for key, preview, stored in previews if not agrees(preview, stored)]
    for key, preview in wrong:
        progress(f"{'/'.join(key)}: {preview.get('message')} {preview.get('approximateReasons')}")
    targets, count = Targets(), len(previews)
    progress(f"{sum('approximate' in preview for _, preview, _ in previews)} were approximate")
    targets.at_least(
        f"of {count:,} previews, those that agree", 100 - 100 * len(wrong) / count, 99, "%", 1
    )
    unflagged = sum("approximateReasons" not in preview for _, preview in wrong)
    targets.at_most("those that disagree, and give no approximateReasons", unflagged, 0, digits=0)
    sys.exit(0 if targets.report() else 1)


main()
