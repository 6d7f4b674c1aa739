"""Timelines, submitters, records and holds, through real kubectl and the real controllers."""

import csv
import io
import json
import re
from functools import partial
from pathlib import Path

import pytest
import yaml

from tests.support import objects
from tests.support.cluster import Api, eventually, unique
from tests.support.product import OUR_API
from visibility.model import kinds, names

ROOT = Path(__file__).parents[3]


class Tenant:
    def __init__(self, product, team, role="queue-visibility-user"):
        self.kubeconfig = product.user(team.name, role)
        self.kubectl = partial(product.kubectl, kubeconfig=self.kubeconfig)
        self.name = self.kubectl("auth", "whoami", "-o=jsonpath={.status.userInfo.username}").stdout
        self._team = team

    def __call__(self, line, **options):
        return self.kubectl("queue", *line.split(), **options)

    def json(self, line):
        return json.loads(self(f"{line} -o json").stdout)

    def submit(self, *names_, **fields):
        self.kubectl.func.apply(
            [self._team.job_document(name, **fields) for name in names_], kubeconfig=self.kubeconfig
        )


def submitter(team, job):
    return team.job(job)["metadata"]["annotations"][names.SUBMITTER_ANNOTATION]


def test_a_job_is_preempted_finishes_and_is_deleted(product, make_team, tmp_path):
    team = make_team(preemption={"withinClusterQueue": "LowerPriority"})
    rival = make_team(cluster_queue=team.cluster_queue)
    product.create(objects.priority_class(high := unique("high"), 10))
    ana, bo = Tenant(product, team), Tenant(product, rival)
    ana.submit("train")
    ana("wait train --for=running")
    assert "can be preempted for a Workload of priority above 0" in ana("why train").stdout
    urgent = rival.job_document("urgent", priority=high)
    assert "train" not in bo("preview -f -", input=urgent).stdout
    told = product.kubectl("queue", "preview", "-f", "-", input=urgent).stdout
    assert f"would preempt train in namespace {team.name} by {ana.name}." in told

    bo.submit("urgent", priority=high)
    bo("wait urgent --for=running")
    assert re.match(
        r"train was preempted \w+ ago after running \w+, for a Job of higher priority; "
        r"it has waited \w+ in all\.\ntrain is 1st of 1 ",
        ana("why train").stdout,
    )
    told = product.kubectl("queue", "why", "train", "-n", team.name).stdout
    assert f"higher priority (urgent in namespace {rival.name} by {bo.name});" in told
    seen = ana("why train -o wide").stdout + ana.kubectl("get", "workloads,qp", "-o=yaml").stdout

    rival.complete("urgent")
    ana("wait train --for=running")
    team.complete("train")
    ana("wait train --for=finished")
    ana.kubectl("delete", "job", "train")
    eventually(team.workloads, {})
    [record] = eventually(lambda: ana.json("history")["items"])
    steps = ["Submitted", "Admitted", "Evicted", "QuotaReleased", "Admitted", "Finished"]
    assert [event["type"] for event in record["timeline"]] == steps
    figures = [record[key] for key in ("outcome", "submitter", "runs", "evictions", "flavors")]
    assert figures == ["Succeeded", ana.name, 2, 1, [team.flavor]]
    assert record["ranSeconds"] == sum(event.get("ranSeconds", 0) for event in record["timeline"])
    told = ana("why train").stdout
    assert re.match(r"train was preempted .*\ntrain finished \w+ ago", told), told

    listed, usage = ana("history --mine"), ana("usage --since 7d --by submitter -o csv")
    assert listed.stdout.splitlines()[1].split()[:4] == ["train", ana.name, "lq", "Succeeded"]
    assert "Records are complete since" in listed.stderr
    [row] = csv.DictReader(io.StringIO(usage.stdout))
    assert (row["submitter"], row["evictions"]) == (ana.name, "1")
    assert float(row["hours:cpu"]) == pytest.approx(record["resourceHours"]["cpu"])
    with Api.from_kubeconfig(ana.kubeconfig) as api:
        for route in ("workloadrecords?showOthers=true", "usagesummaries?by=submitter"):
            seen += str(api.get(f"{OUR_API}/namespaces/{team.name}/{route}"))
        assert api.status(f"{OUR_API}/workloadrecords") == 403
        assert api.status(f"{OUR_API}/namespaces/{rival.name}/workloadrecords") == 403
    seen += told + ana.kubectl("get", "workloadrecords", "-o=wide").stdout
    assert [word for word in (rival.name, bo.name, "urgent") if word in seen] == []

    everyone = product.kubectl("queue", "usage", "--by=namespace", "-c", team.cluster_queue).stdout
    assert {line.split()[0] for line in everyone.splitlines()[1:]} == {team.name, rival.name}
    (setup := tmp_path / "queues.json").write_text(json.dumps(objects.cluster_queue()))
    for form in ("json", "csv"):
        export = ("queue", "history", "-A", "-c", team.cluster_queue, "-o", form)
        (trace := tmp_path / f"export.{form}").write_text(product.kubectl(*export).stdout)
        replay = product.kubectl.visibility("simulate", "-f", setup, "--trace", trace, "-o", "json")
        assert json.loads(replay.stdout)["setups"][0]["total"]["jobs"] == 2


def test_the_submitter_cannot_be_forged_or_edited_and_children_inherit_it(product, team):
    ana, forged = Tenant(product, team, "edit"), {names.SUBMITTER_ANNOTATION: "boss"}
    ana.submit("own", annotations=forged)
    ana.kubectl("annotate", "--overwrite", "job/own", f"{names.SUBMITTER_ANNOTATION}=boss")
    assert submitter(team, "own") == ana.name

    template = team.job_document("", annotations=forged)
    metadata = {key: template["metadata"][key] for key in ("labels", "annotations")}
    spec = {
        "schedule": "0 0 1 1 *",
        "jobTemplate": {"metadata": metadata, "spec": template["spec"]},
    }
    cron = {"apiVersion": "batch/v1", "kind": "CronJob", "spec": spec}
    cron["metadata"] = {"name": "nightly", "annotations": forged}
    ana.kubectl("create", "-f", "-", input=cron)
    ana.kubectl("annotate", "--overwrite", "cronjob/nightly", f"{names.SUBMITTER_ANNOTATION}=boss")
    # Its controller then finds that it has missed a start.
    missed = {"status": {"lastScheduleTime": "2020-06-01T00:00:00Z"}}
    team.api.patch(path := kinds.CRON_JOB.path(team.name, "nightly") + "/status", missed)
    team.api.patch(path.removesuffix("/status"), {"spec": {"schedule": "0 0 2 1 *"}})
    [child] = eventually(lambda: [name for name in team.workloads() if name != "own"])
    assert submitter(team, child) == ana.name

    bo = Tenant(product, team, "edit")
    bo.kubectl("create", "job", "by-hand", "--from=cronjob/nightly")
    eventually(lambda: bo("list --running --mine -o name").stdout, "job/by-hand\n")
    listed = bo(f"list --running --submitter {ana.name}").stdout.splitlines()
    assert {line.split()[-1] for line in listed} == {"SUBMITTER", ana.name}

    # The webhook does not see a Deployment that is not queued.
    refused = ana.kubectl(
        *("create", "-f", "-"),
        input={"apiVersion": "apps/v1", "kind": "ReplicaSet"}
        | {"metadata": {"name": "x", "annotations": forged}}
        | {"spec": {"selector": {"matchLabels": {"a": "b"}}, "template": _serving_template()}},
        check=False,
    )
    assert "names somebody else" in refused.stderr


def _serving_template():
    return objects.pod_template(restartPolicy="Always") | {"metadata": {"labels": {"a": "b"}}}


def test_a_sweep_is_held_released_and_summed_up(product, make_team):
    team = make_team(queueingStrategy="StrictFIFO")
    ana = Tenant(product, team)
    ana.submit("s0", "s1", "s2", labels={"sweep": "lr"})
    ana.submit("other")
    eventually(team.pending, ["s1", "s2", "other"])
    told = ana("why -l sweep=lr").stdout.splitlines()
    assert told[0] == "3 Jobs: 2 waiting, 1 running."
    assert f"In ClusterQueue {team.name}: 1st to 2nd of 3." in told

    assert ana("hold -l sweep=lr").stdout.splitlines() == [
        "s1 is held.",
        "s2 is held.",
        "s0 runs on, and will be held if it is evicted.",
    ]
    assert (team.pending(), team.running()) == (["other"], ["s0"])
    assert re.search(r"\nlq .* 1 +3 .* 2 held\n", ana("top").stdout)
    ana.submit("later")
    eventually(team.pending, ["other", "later"])
    assert ana("release s1").stdout == "s1 is released.\n"
    assert team.pending() == ["other", "later", "s1"]
    team.complete("s0")
    eventually(team.running, ["other"])
    steps = [event["type"] for event in ana.json("why s1")["timeline"]]
    assert steps == ["Submitted", "Held", "Released"]
    assert ana("why -l sweep=lr").stdout.startswith("3 Jobs: 1 waiting, 1 held, 1 succeeded.")

    for line, error in (("list -q lp", 'no LocalQueue "lp"'), ("history -c x", 'ClusterQueue "x"')):
        result = ana(line, check=False)
        assert (result.returncode, error in result.stderr) == (1, True)
    result = product.kubectl("queue", "list", "-n", "nowhere", check=False)
    assert (result.returncode, result.stderr) == (1, 'error: there is no namespace "nowhere"\n')


def test_an_admin_moves_a_job_to_the_front_and_the_policy_keeps_users_from_it(product, team):
    product.create(objects.priority_class(urgent := unique("urgent"), 1000))
    ana, label = Tenant(product, team), f"{names.PRIORITY_CLASS_LABEL}={urgent}"
    ana.submit("a", "b", "c")
    documents = list(
        yaml.safe_load_all((ROOT / "deploy/examples/priority-policy.yaml").read_text())
    )
    policy, binding, role = documents[:3]
    binding["spec"]["matchResources"] = {
        "namespaceSelector": {"matchLabels": {names.NAMESPACE_NAME_LABEL: team.name}}
    }
    role["rules"][0]["resourceNames"] = [urgent]
    product.kubectl.apply([policy, binding, role])
    try:
        attempt = partial(ana.kubectl, "label", "job/c", label, "--dry-run=server", check=False)
        eventually(lambda: f"may not use priority class {urgent}" in attempt().stderr)
        product.kubectl("label", "-n", team.name, "job/c", label)
        eventually(team.pending, ["c", "b"])
        ana("hold c")
        grant = (f"--clusterrole={role['metadata']['name']}", f"--user={ana.name}")
        product.kubectl("create", "rolebinding", "urgent", "-n", team.name, *grant)
        eventually(lambda: ana.kubectl("label", "job/b", label))
    finally:
        product.kubectl("delete", "-f", "-", input=[policy, binding, role])
