"""`kubectl queue --local` beside the installed server, which it must agree with."""

import json
import urllib.request

import pytest

from tests.support import objects
from tests.support.browser import start_dashboard
from tests.support.cluster import admin_with_a_token, eventually, unique
from tests.support.product import OUR_API
from tests.support.proxy import FaultyProxy

# What depends on the time of asking, or on what a replica has seen since it started.
_OF_THE_MOMENT = {"estimate", "resourceVersion", "expectedWaitSeconds", "passedBy"}


def lasting(value):
    if isinstance(value, dict):
        return {k: lasting(v) for k, v in value.items() if k not in _OF_THE_MOMENT}
    return [lasting(each) for each in value] if isinstance(value, list) else value


@pytest.fixture
def busy(make_team):
    team = make_team(2)
    team.submit("holder")
    eventually(team.running, ["holder"])
    team.submit("wide", parallelism=2, completions=2)
    team.submit("huge", 9)
    team.submit("lost", queue="lg")
    eventually(lambda: len(team.workloads()), 4)
    return team


def test_it_gives_the_servers_answers_and_writes_nothing(product, busy):
    job = busy.job_document("next", 2)
    more = objects.cluster_queue(busy.name, 3, flavor=busy.flavor)
    commands = [
        (("list", "--running"), None),
        (("why", "wide", "lost", "huge"), None),
        (("top", f"clusterqueue/{busy.name}"), None),
        (("preview", "-f", "-"), job),
        (("whatif", "-f", "-"), more),
    ]
    calls = []
    with FaultyProxy(product.sandbox, admin_with_a_token(product.sandbox), tls=True) as proxy:
        proxy.fault = calls.append
        for words, document in commands:

            def ask(*flags, words=words, document=document, **options):
                flags = ("-n", busy.name, *flags)
                return lasting(
                    product.kubectl.json("queue", *words, *flags, input=document, **options)
                )

            def agree(ask=ask):
                assert ask("--local", kubeconfig=proxy.kubeconfig) == ask()
                return True

            eventually(agree, timeout=20)
    assert {call.method for call in calls} == {"GET"}
    assert not [call.path for call in calls if call.path.startswith(OUR_API)]


def test_a_watch_and_the_dashboard_follow_the_cluster(product, busy):
    process, url = start_dashboard(product.sandbox, product.sandbox.kubeconfig, "--local")
    origin, token = url.split("/?token=")
    route = f"{origin}{OUR_API}/namespaces/{busy.name}/localqueuesummaries/lq"
    request = urllib.request.Request(route, headers={"Authorization": f"Bearer {token}"})

    def states():
        with urllib.request.urlopen(request) as response:
            return json.load(response)["states"]

    assert states() == {"Admitted": 1, "Stuck": 1, "Waiting": 1}
    command = [product.sandbox.kubectl, "queue", "wait", "wide", "--local", "-n", busy.name]
    waiting = product.sandbox.start_process(unique("wait"), command, product.kubectl.environment())
    waiting.wait_until(lambda: "1st of" in waiting.output(), "print the position")
    busy.complete("holder")
    assert waiting.wait(60) == 0
    eventually(states, {"Admitted": 1, "Stuck": 1})
    process.stop()
    assert "Traceback" not in process.output() + waiting.output()


def test_top_counts_the_job_whose_queue_does_not_exist(product, busy):
    for flags in ((), ("--local",)):
        rows = product.kubectl("queue", "top", "-n", busy.name, *flags).stdout.splitlines()
        assert " ".join(rows[2].split()) == "<none> - 0 1 - - NoSuchQueue 1 stuck"


def test_it_names_the_rights_that_are_missing(product, team):
    tenant = product.user(team.name)
    result = product.kubectl("queue", "list", "--local", kubeconfig=tenant, check=False)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "you may not list admissionchecks.kueue.x-k8s.io, " in line
    assert line.endswith("workloads.kueue.x-k8s.io")
    result = product.kubectl("queue", "hold", "x", "--local", check=False)
    assert (result.returncode, "hold has no --local" in result.stderr) == (2, True)
