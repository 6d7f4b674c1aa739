"""Kinds, their CRDs, the server and the installation come and go. The last test uninstalls."""

import shlex
from pathlib import Path

import pytest

from tests.e2e.frameworks.conftest import queue_every_kind
from tests.support import frameworks
from tests.support.cluster import HttpError, consistently, eventually
from tests.support.frameworks import pod
from visibility.model import kinds
from visibility.model.kinds import Kind

CASES = Path(__file__).parents[2] / "cases"


def leftovers(team):
    return [
        (name, each["spec"].get("schedulingGates"), each["metadata"].get("finalizers"))
        for name, each in team.all_pods().items()
        if each["spec"].get("schedulingGates") or each["metadata"].get("finalizers")
    ]


def fill(team):
    """One group runs, one Pod and a Crew wait, and one group is incomplete."""
    team.create(pod("a-0", 1, "a", 2), pod("a-1", 1, "a", 2))
    eventually(team.running_pods, ["a-0", "a-1"])
    team.create(pod("waits"), pod("b-0", 1, "b", 2), frameworks.crew("crew"))
    eventually(team.pending, ["waits", "crew"])


def is_paused(team):
    return team.api.get(team.path(frameworks.crew("crew")))["spec"]["policy"]["paused"]


def test_turning_kinds_off_lets_go_of_all_that_they_held(own, make_team):
    team = make_team(2)
    fill(team)
    own.configure("")
    eventually(lambda: leftovers(team), [])
    eventually(team.running_pods, ["a-0", "a-1", "b-0", "waits"])
    eventually(lambda: (is_paused(team), team.used_cpu(), team.pending()), (False, 0, []))
    eventually(lambda: not any(w["metadata"].get("finalizers") for w in team.workloads().values()))

    case = (CASES / "labelled-pod.yaml").read_text()
    eventually(lambda: own.kubectl("apply", "-f", "-", input=case, check=False).returncode == 0)
    answer = own.kubectl("queue", "why", "pod/greedy", "-n", "f-pod").stdout
    assert answer.startswith("pod/greedy exists, but is not queued: the setting integrations.")
    queue_every_kind(own)
    assert "made before" in own.kubectl("queue", "why", "pod/greedy", "-n", "f-pod").stdout


def test_old_queue_files_apply_once_they_are_converted(own):
    converted = own.kubectl.visibility("convert", "-f", CASES / "v1beta1-queues.yaml").stdout
    own.kubectl("apply", "-f", "-", input=converted)
    assert own.api.get(kinds.CLUSTER_QUEUE.path(name="f-old"))["spec"]["cohortName"] == "lab"


def test_a_new_kind_needs_no_restart_and_doctor_names_the_permission_that_it_lacks(own, make_team):
    team, band = make_team(4), Kind("example.com/v1", "Band", "bands")
    declaration = frameworks.CREW_DECLARATION.replace("Crew", "Band").removeprefix("\n  custom:\n")
    own.configure(frameworks.EVERY_KIND + declaration)
    report = own.kubectl.visibility("doctor", check=False).stdout
    assert "The server may not get, list, watch, patch bands.example.com" in report
    document = frameworks.crew("it") | {"kind": "Band"}

    for is_first in (True, False):
        own.create(frameworks.crd(band))
        eventually(lambda: own.api.status(band.path()), 200)
        assert team.create(document, api=own.api)["spec"]["policy"]["paused"]
        if is_first:
            consistently(team.workloads, {})
            for command in report.partition("Fix: Run: ")[2].strip().split(" && "):
                own.kubectl(*shlex.split(command)[1:])
        eventually(team.admitted, ["it"])
        own.kubectl("delete", "crd", "bands.example.com")
        eventually(team.used_cpu, 0)
        eventually(lambda: [own.api.delete(team.workload_path("it")) for _ in team.workloads()], [])
    assert "does not serve bands in example.com/v1 yet" in own.kubectl.visibility("doctor").stdout
    queue_every_kind(own)


def test_with_the_server_down_only_what_we_would_queue_is_refused(own, make_team):
    team = make_team(2)
    fill(team)
    own.server.stop()
    team.create(pod("free", queue=None), frameworks.deployment("free", queue=None), dryRun="All")
    system = pod("system", namespace="kube-system")
    own.api.create(kinds.POD.path("kube-system"), system, dryRun="All")
    with pytest.raises(HttpError, match="failed calling webhook"):
        team.create(pod("queued"))
    with pytest.raises(HttpError, match="failed calling webhook"):
        team.user.patch(team.path(pod("waits")), {"spec": {"schedulingGates": None}})

    team.end_pod("a-0", "Succeeded")
    own.serve()
    eventually(team.running_pods, ["a-1", "waits"])
    own.wait_until_available()


def test_uninstalling_leaves_a_gate_only_by_choice_and_never_a_finalizer(own, make_team):
    team = make_team(2)
    fill(team)
    refused = own.kubectl.visibility("uninstall", check=False).stderr
    assert "waiting Pods" in refused and "waiting Crew" in refused
    assert team.gated_pods() == ["b-0", "waits"]

    own.kubectl.visibility("uninstall", "--release-jobs")
    assert (leftovers(team), is_paused(team)) == ([], False)
