"""A Job that has its quota and does not run is not called running."""

from tests.support.cluster import eventually
from tests.support.product import OUR_API
from visibility.model import names
from visibility.sandbox.pods import EXIT_CODE


def queue(team, line, **options):
    return team.product.kubectl("queue", *line.split(), "-n", team.name, **options)


def test_a_job_whose_pods_are_refused_gives_the_refusal(team):
    path, hard = f"/api/v1/namespaces/{team.name}/resourcequotas", {"pods": "0"}
    team.api.create(path, {"metadata": {"name": "full"}, "spec": {"hard": hard}})
    team.api.patch(f"{path}/full/status", {"status": {"hard": hard, "used": hard}})
    team.submit("stuck")

    def reason():
        [position] = team.api.items(f"{OUR_API}/namespaces/{team.name}/queuepositions") or [{}]
        return position.get("reason")

    eventually(reason, "PodsRefused")
    first, second = queue(team, "why stuck").stdout.splitlines()
    assert first.endswith(", but lacks pods.")
    assert "refuses to create its pods: forbidden: exceeded quota: full" in second
    assert " PodsRefused " in queue(team, "list").stdout
    assert queue(team, "wait stuck --for=running --timeout=0", check=False).returncode == 3

    team.api.delete(f"{path}/full")
    queue(team, "wait stuck --for=running")
    eventually(reason, None)


def test_a_failed_job_gives_its_cause_and_one_out_of_time_is_not_waiting(make_team):
    team = make_team(2)
    team.submit("slow", labels={names.MAX_EXECUTION_TIME_LABEL: "1"})
    team.submit("broken", seconds=0, backoffLimit=0, pod_annotations={EXIT_CODE: "3"})
    assert queue(team, "wait broken --for=finished", check=False).returncode == 6
    told = queue(team, "why broken").stdout
    assert "reached the specified backoff limit; container main of pod broken-" in told
    assert told.endswith(" exited with 3.\n")

    eventually(lambda: team.condition("slow", "QuotaReserved"), ("False", "Deactivated"))
    first, second, *_ = queue(team, "why slow").stdout.splitlines()
    assert first.startswith("slow was stopped ")
    assert second.startswith("It was stopped at its time limit of 1s")
    header, row = queue(team, "top").stdout.splitlines()[:2]
    assert (header.split()[-1], row.split()[2:4], row.split()[-1]) == ("STOPPED", ["0", "0"], "1")


def test_a_job_that_is_deleted_as_it_finishes_is_recorded_as_a_success(team):
    team.submit("brief", seconds=1, ttlSecondsAfterFinished=0)
    assert (
        queue(team, "wait brief --for=finished")
        .stdout.splitlines()[-1]
        .startswith("brief finished")
    )
    eventually(lambda: queue(team, "history brief --no-headers").stdout.split()[3:4], ["Succeeded"])
