"""`kubectl queue` through real kubectl, as a user with the user role in one namespace."""

import json
import re
import subprocess

import pytest

from tests.support import objects
from tests.support.cluster import eventually, unique


class User:
    def __init__(self, product, team):
        self._product, self._kubeconfig = product, product.user(team.name)
        self.processes = []

    def kubectl(self, line, **options):
        return self._product.kubectl(*line.split(), kubeconfig=self._kubeconfig, **options)

    def __call__(self, line, **options):
        return self.kubectl(f"queue {line}", **options)

    def start(self, line):
        process = subprocess.Popen(
            [self._product.sandbox.kubectl, "queue", *line.split()],
            env=self._product.kubectl.environment(self._kubeconfig),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.processes.append(process)
        return process


@pytest.fixture
def user(product, team):
    user = User(product, team)
    yield user
    for process in user.processes:
        process.kill()
        process.communicate()


@pytest.fixture
def line(team):
    """a runs, and b and c wait."""
    for name in "abc":
        team.submit(name, labels={"letter": name})
    eventually(team.running, ["a"])
    eventually(team.pending, ["b", "c"])


def column(result, index=0):
    return [row.split()[index] for row in result.stdout.splitlines()[1:]]


def test_position_and_list_count_other_tenants_without_naming_them(make_team, team, user, line):
    neighbour = make_team(cluster_queue=team.cluster_queue)
    neighbour.submit("secret")
    eventually(neighbour.pending, ["secret"])
    team.submit("d")

    assert re.fullmatch(
        rf"d is 4th of 4 in ClusterQueue {team.name} \(3rd of 3 in {team.name}/lq\), "
        r"waiting \w+\.\n",
        user("position job/d").stdout,
    )
    document = json.loads(user("position d -o json").stdout)
    assert (document["positionInClusterQueue"], document["positionInLocalQueue"]) == (3, 2)
    assert " is 4th of 4 " in user(f"position workload/{document['metadata']['name']}").stdout

    listed = user("list")
    assert (column(listed), column(listed, 1)) == (["b", "c", "d"], ["1st", "2nd", "4th"])
    assert column(user("list -l letter!=b --running")) == ["c", "d", "a"]
    assert "secret" not in user("top lq -o yaml").stdout + user("why d -o wide").stdout

    for refused in (f"list -n {neighbour.name}", "list -A", "top clusterqueues"):
        result = user(refused, check=False)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
        assert " may not list " in result.stderr


def test_why_gives_the_numbers_and_the_way_out(product, team, user):
    taint = {"key": "spot", "value": "true", "effect": "NoSchedule"}
    product.create(objects.flavor(spot := unique("spot"), nodeTaints=[taint]))
    groups = objects.resource_groups({team.flavor: {"cpu": 4}, spot: {"cpu": 4}})
    path = f"/apis/{objects.KUEUE}/{team.cluster_path}"
    team.api.patch(path, {"spec": {"resourceGroups": groups}})
    team.submit("a", 3)
    eventually(team.running, ["a"])
    team.submit("b", 4)
    team.submit("c", 2)
    team.submit("lost", queue="lqq")
    eventually(team.pending, ["b", "c"])

    lines = user("why job/c").stdout.splitlines()
    assert lines[1:5] == [
        "Waiting for quota: needs 2 cpu.",
        f"  {team.flavor}   1 of 4 free",
        f"  {spot}   taint spot=true:NoSchedule is not tolerated",
        "Ahead of it: 1 workload asking for 4 cpu.",
    ]
    assert "It would start now with a toleration for spot=true:NoSchedule." in lines
    assert "did you mean lq?" in user("why lost").stdout


def test_wait_and_watch_follow_a_job_to_its_end(team, user, line):
    waiter, watcher = user.start("wait job/c"), user.start("position job/c -w")
    assert " is 2nd of 2 " in waiter.stdout.readline()
    assert " is 2nd of 2 " in watcher.stdout.readline()
    team.complete("a")
    eventually(lambda: " is 1st of 1 " in waiter.stdout.readline())
    team.complete("b")
    assert waiter.wait(60) == 0
    assert waiter.stdout.read().splitlines()[-1].startswith("c is running")

    team.complete("c")
    assert watcher.wait(60) == 0
    assert watcher.stdout.read().splitlines()[-1].startswith("c finished")
    assert user("why job/a").stdout.startswith("a finished")
    assert user("wait job/a").returncode == 0


def test_wait_tells_its_outcomes_apart(team, user, line):
    team.submit("huge", 100)
    codes = {
        arguments: user(f"wait {arguments}", check=False).returncode
        for arguments in ("a", "nope", "b --timeout 1s", "huge")
    }
    assert codes == {"a": 0, "nope": 1, "b --timeout 1s": 3, "huge": 4}

    waiter = user.start("wait c")
    waiter.stdout.readline()
    team.api.delete(team.job_path("c"))
    assert waiter.wait(60) == 5


def test_preview_says_what_then_happens_and_stores_nothing(team, user):
    first, second = team.job_document("first"), team.job_document("second")
    assert user("preview -f -", input=first).stdout.startswith("first would start now in ")
    user.kubectl("create -f -", input=first)
    user("wait first")

    assert user("preview -f -", input=second).stdout.startswith("second would be 1st of 1 in ")
    exported = user.kubectl("get job first -o yaml").stdout
    assert user("preview -f -", input=exported).stdout.startswith("first would be 1st of 1 in ")
    assert list(team.workloads()) == ["first"]

    container = second["spec"]["template"]["spec"]["containers"][0]
    container["resource"] = container.pop("resources")
    mistyped = user("preview -f -", input=second, check=False)
    assert (mistyped.returncode, mistyped.stdout) == (1, "")
    assert 'unknown field "spec.template.spec.containers[0].resource"' in mistyped.stderr


def test_top_shows_each_their_own_level(product, team, user, line):
    rows = [row.split() for row in user("top").stdout.splitlines()]
    assert rows[1][:4] + rows[1][5:] == ["lq", team.name, "1", "2", "b", "WaitingForQuota"]
    assert rows[4][-2:] == ["[##########]", "100%"]

    detail = user("top localqueue/lq").stdout
    assert re.search(r"^HOLDING QUOTA.*\na +Admitted .* cpu=1\n", detail, re.M)
    assert re.search(r"^WAITING.*\nb +1st .*\nc +2nd ", detail, re.M)

    whole = product.kubectl("queue", "top").stdout
    assert re.search(rf"^{team.name} +- +1 +2 ", whole, re.M)


def test_impersonation_and_completion(product, team, user, line):
    nobody = product.kubectl("queue", "list", "-n", team.name, "--as", "nobody", check=False)
    assert 'user "nobody" may not list queuepositions' in nobody.stderr
    offered = user.kubectl("__complete queue why job/").stdout.split()
    assert offered == ["job/a", "job/b", "job/c", ":4"]


def test_wait_with_a_selector_counts_a_job_that_has_no_workload_yet(product, make_team):
    team = make_team(2)
    team.submit("first", labels={"sweep": "s"})
    eventually(team.running, ["first"])
    # A ResourceQuota keeps the next Job from getting its Workload.
    path = f"/api/v1/namespaces/{team.name}/resourcequotas"
    hard = {"count/workloads.kueue.x-k8s.io": "0"}
    team.api.create(path, {"metadata": {"name": "none"}, "spec": {"hard": hard}})
    team.api.patch(f"{path}/none/status", {"status": {"hard": hard, "used": hard}})
    probe = objects.workload("probe", namespace=team.name)
    workloads = f"/apis/{probe['apiVersion']}/namespaces/{team.name}/workloads?dryRun=All"
    eventually(lambda: team.api.request("POST", workloads, probe).status, 403)
    team.submit("second", labels={"sweep": "s"})

    wait = ("queue", "wait", "-n", team.name, "-l", "sweep=s", "--timeout")
    result = product.kubectl(*wait, "1s", check=False)
    assert (result.returncode, "second did not start" in result.stderr) == (3, True)
    team.api.delete(f"{path}/none")
    product.kubectl(*wait, "60s")


def test_whatif_tells_an_admin_who_would_start_and_stores_nothing(product, team, user, line):
    larger = json.dumps(objects.cluster_queue(team.name, 2, flavor=team.flavor))
    told = product.kubectl("queue", "whatif", "-f", "-", input=larger).stdout
    assert re.match(rf"1 workload would start:\n +{team.name} +job/b ", told), told
    assert "Nothing would be preempted." in told
    assert re.search(rf"\n{team.name} +1 +0 +2 -> 1 ", told), told
    assert (team.running(), team.pending()) == (["a"], ["b", "c"])

    refused = user("whatif -f -", input=larger, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "queuewhatifs" in refused.stderr
