"""Estimates on a real control plane, and the history that they are made from."""

import time

import orjson

from tests.support.cluster import Kubectl, eventually
from tests.support.product import OUR_API
from visibility.controllers import history
from visibility.model import kinds, names
from visibility.model.times import parse_time

PATH = kinds.CONFIG_MAP.path(names.NAMESPACE, history.NAME)


def stored_runs(team):
    data = (team.api.find(PATH) or {}).get("data", {})
    queues = orjson.loads(data.get(history.KEY, "{}")).get("queues", [])
    return sum(len(queue["runs"]) for queue in queues if queue["namespace"] == team.name)


def estimate(team, job):
    path = f"{OUR_API}/namespaces/{team.name}/queuepositions"
    [item] = team.api.items(path, fieldSelector=f"owner.name={job}")
    return item["estimate"]


def test_what_is_learned_from_deleted_jobs_outlives_a_restart(product, make_team):
    team = make_team(3)
    for number in range(3):
        team.submit(f"step-{number}", seconds=1, ttlSecondsAfterFinished=0)
    eventually(lambda: stored_runs(team), 3)
    eventually(team.workloads, {})

    product.server.stop()
    product.serve()
    product.wait_until_available()
    team.submit("step-3", 3)
    team.submit("step-4", 3)
    eventually(team.pending, ["step-4"])
    told = eventually(lambda: (e := estimate(team, "step-4"))["basis"] == "Simulated" and e)
    assert abs(parse_time(told["p50StartTime"]) - time.time()) < 600
    assert told["p50StartTime"] < told["p90StartTime"]

    kubectl = Kubectl(product.sandbox, product.user(team.name))
    for command in (("get", "qp"), ("queue", "list"), ("queue", "position", "step-4")):
        eventually(lambda command=command: "likely within" in kubectl(*command).stdout)
