"""One run: the traffic, the faults in an order that the seed decides, and the checks."""

import contextlib
import json
import random
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.chaos import checks, faults
from tests.chaos.rig import Rig
from tests.chaos.traffic import CEILINGS, PARKED, TEAMS, Traffic
from tests.support.cluster import Kubectl, eventually
from tests.support.health import check_cluster_health
from tests.support.product import OUR_API
from visibility.model import kinds

_ROTATIONS = (faults.rotate_serving_certificate, faults.rotate_front_proxy_ca, faults.rotate_token)
_ALONE = (
    faults.restart_apiserver,
    faults.compact_etcd,
    faults.stop_postgresql_and_kill_leader,
    faults.pause_leader,
)
_ONCE_TOGETHER = (faults.stall_followers_watch, faults.fail_writes, *_ROTATIONS)
_LONG = (faults.kill_leader, faults.stall_leaders_watch, faults.slow_followers_watch)


def plan(seed, rounds):
    """Steps, whose faults strike at the same time. The first round is the short form."""
    rng, steps = random.Random(seed), []
    for number in range(rounds):
        this = [(fault,) for fault in (*_ALONE, faults.rotate_cluster_ca, faults.cut_off_etcd)]
        this += [(fault,) for fault in _ONCE_TOGETHER + _LONG] if number else [_ONCE_TOGETHER]
        steps += rng.sample(this, len(this))
    return steps


def run(seed, steps, *, program="visibility", patience=120, health=False, logs=None, say=print):
    """Returns the verdicts. Raises if a fault does not take, or nothing works again after it."""
    with Rig(program) as rig, contextlib.ExitStack() as stack:
        if logs:
            source = rig.sandbox.directory / "logs"
            stack.callback(shutil.copytree, source, logs, dirs_exist_ok=True)
        with Traffic(rig, seed) as traffic:
            traffic.wait_for_progress()
            for number, step in enumerate(steps):
                began = time.monotonic() - traffic.began_at
                for fault, proof in zip(step, _strike(rig, step, f"{seed} {number}"), strict=True):
                    say(f"{began:4.0f} s  {fault.__name__.replace('_', ' ')}: {proof}")
                rig.wait_until_all_answer()
                traffic.wait_for_progress()
            traffic.stop_writing()
            with contextlib.suppress(AssertionError):
                eventually(traffic.unfinished, [], timeout=patience)
            with contextlib.suppress(AssertionError):
                eventually(lambda: _compare(rig).violations, [], timeout=patience / 4, interval=0.5)
            with contextlib.suppress(AssertionError):
                eventually(lambda: _records(rig, traffic).violations, [], timeout=patience / 4)
        for part in (rig.sandbox, rig.etcd, traffic):
            part.check()
        if health:
            check_cluster_health(rig.api, Kubectl(rig.sandbox))
        record = {"began": traffic.began_at, "writes": rig.etcd.writes, "answers": traffic.answers}
        (rig.sandbox.directory / "logs/record.json").write_text(json.dumps(record))
        return _judge(rig, traffic)


def _strike(rig, step, seed):
    with ThreadPoolExecutor(len(step)) as pool:
        return list(pool.map(lambda f: f(rig, random.Random(f"{seed} {f.__name__}")), step))


def _judge(rig, traffic):
    writes, answers = list(rig.etcd.writes), traffic.answers
    logs = [(r.name, life.output()) for r in rig.replicas for life in r.lives]
    return [
        checks.every_job_has_run(traffic.submitted, writes),
        checks.quota_held(CEILINGS, writes),
        _compare(rig),
        _records(rig, traffic),
        checks.answers_were_whole(answers, writes, traffic.began_at),
        checks.answers_were_fresh(answers, writes),
        checks.nothing_crashed(
            logs, [(r.name, r.process.exit_code) for r in rig.replicas], answers
        ),
    ]


def _compare(rig):
    views = {replica.name: _view(replica.api) for replica in rig.replicas}
    return checks.replicas_equal_the_list(rig.api.items(kinds.WORKLOAD.path()), views)


def _records(rig, traffic):
    api, records, token = rig.replicas[0].api, [], None
    while token != "":
        page = api.get(f"{OUR_API}/workloadrecords", **{"continue": token or ""})
        records += page["items"]
        token = page["metadata"].get("continue", "")
    usage = api.items(f"{OUR_API}/usagesummaries", by="namespace")
    return checks.records_add_up(traffic.submitted, list(rig.etcd.writes), records, usage)


def _view(api):
    lists = [f"{OUR_API}/clusterqueues/{queue}/pendingworkloads" for queue in (*TEAMS, PARKED)]
    positions = api.items(f"{OUR_API}/queuepositions")
    summaries = api.items(f"{OUR_API}/clusterqueuesummaries")
    return {
        "order": [item["metadata"]["name"] for path in lists for item in api.items(path)],
        "phases": {item["metadata"]["name"]: item["phase"] for item in positions},
        "holders": +Counter({item["metadata"]["name"]: item["reserving"] for item in summaries}),
    }
