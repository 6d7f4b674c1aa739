"""Scenarios with the results that Kueue gave; tests/recordings/README.md has the format."""

import json
import time
from pathlib import Path

from tests.support.product import collection
from visibility.model import kinds
from visibility.model.times import format_time

FAIR_SHARING = (
    "fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}"
)

_DIRECTORY = Path(__file__).parents[1] / "recordings"
RECORDINGS = {
    path.stem: {"settings": "" if path.parent == _DIRECTORY else FAIR_SHARING}
    | json.loads(path.read_text())
    for path in sorted(_DIRECTORY.rglob("*.json"))
}
_KINDS = {kind.name: kind for kind in (kinds.JOB, kinds.LOCAL_QUEUE, kinds.CLUSTER_QUEUE)}


def create(api, documents):
    for document in documents:
        assert api.request("POST", collection(document), document).status in (201, 409)
        if document["kind"] == "Node":
            # kube-apiserver taints a new Node, and no node controller runs.
            api.patch(
                kinds.NODE.path(name=document["metadata"]["name"]), {"spec": {"taints": None}}
            )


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
        path = _KINDS[target["kind"]].path(target.get("namespace", ""), target["name"])
        api.patch(path, target["merge"])
