import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import sys

import pytest

from tests.support.cluster import Api, Commands, eventually
from tests.support.processes import mentioning
from tests.support.product import OUR_API
from visibility.demo.objects import DEMO_LABEL
from visibility.model import kinds
from visibility.model.names import APP
from visibility.sandbox import Sandbox, free_port
from visibility.sandbox.kubeconfig import write_kubeconfig

DEMO = [sys.executable, "-m", "visibility", "demo"]


class Demo:
    def __init__(self, process, log):
        self.process = process
        self.output = log.read_text
        self.home = log.parent / "home"

    def wait_for(self, pattern):
        def printed():
            if self.process.poll() is not None:
                pytest.fail(f"the demo ended:\n{self.output()}")
            return re.search(pattern, self.output(), re.MULTILINE)

        return eventually(printed, timeout=200)

    def paste(self):
        """The output of the printed commands, in a shell that has nothing set up."""
        export, *commands = self.wait_for(r"^  (export .*)\n  (.*)\n  (.*)\n").groups()
        return [
            subprocess.check_output(
                ["/bin/sh", "-c", f"{export}\n{command}"],
                env={"PATH": str(self.home / "bin"), "HOME": str(self.home)},
                cwd="/",
                text=True,
            )
            for command in commands
        ]

    def ask_the_dashboard(self, route):
        origin, token = self.wait_for(r"^The dashboard: (\S+)/\?token=(\S+)$").groups()
        with contextlib.closing(http.client.HTTPConnection(origin.removeprefix("http://"))) as link:
            link.request("GET", f"{OUR_API}/{route}", headers={"Authorization": f"Bearer {token}"})
            return json.load(link.getresponse())

    def end(self, number):
        self.process.send_signal(number)
        assert self.process.wait(120) == 0, self.output()


@pytest.fixture
def dead_kubeconfig(tmp_path):
    cluster = {"server": f"https://127.0.0.1:{free_port()}"}
    return write_kubeconfig(tmp_path / "kubeconfig", cluster, {"token": "none"}, "default")


@pytest.fixture
def environment(dead_kubeconfig, tmp_path):
    """The user's own cluster is down, so a demo that turned to it would fail."""
    (tmp_path / "scratch").mkdir()
    return os.environ | {"KUBECONFIG": str(dead_kubeconfig), "TMPDIR": str(tmp_path / "scratch")}


@pytest.fixture
def start_demo(environment, tmp_path):
    log = tmp_path / "demo.log"
    started = []

    def start(*arguments):
        with log.open("w") as output:
            options = {"stdout": output, "stderr": output, "env": environment, "cwd": tmp_path}
            started.append(subprocess.Popen([*DEMO, *arguments], **options))
        return Demo(started[-1], log)

    yield start
    for process in started:
        process.kill()
        process.wait()


def assert_the_example_waits(demo):
    raw, position = demo.paste()
    summary = json.loads(raw)
    assert summary["apiVersion"] == "visibility.kueue.x-k8s.io/v1beta2"
    assert "big-model" in [
        each["metadata"]["ownerReferences"][0]["name"] for each in summary["items"]
    ]
    assert re.search(r"\b\d+(st|nd|rd|th) of \d+", position)
    [found] = demo.ask_the_dashboard("queuepositions?nameContains=big-mod")["items"]
    assert found["phase"] == "Waiting"


def test_jobs_flow_and_the_printed_commands_work(start_demo, dead_kubeconfig, tmp_path):
    users_own = dead_kubeconfig.read_bytes()
    demo = start_demo()
    assert_the_example_waits(demo)

    demo.wait_for(r"queued +(\S+), \d+\w\w of \d+ in \w+$(?s:.*)started +\1$")
    demo.wait_for(r"started +(\S+)$(?s:.*)finished +\1$")
    demo.wait_for(r"queued .*, starts in about \w+, likely within \w+$")
    assert_the_example_waits(demo)
    assert mentioning(tmp_path / "scratch")

    demo.end(signal.SIGINT)
    assert "\x1b" not in demo.output()
    assert "Traceback" not in demo.output()
    assert mentioning(tmp_path / "scratch") == []
    assert list((tmp_path / "scratch").iterdir()) == []
    assert dead_kubeconfig.read_bytes() == users_own


def test_an_existing_cluster_is_left_as_it_was_found(start_demo):
    def names(api):
        made = (kinds.JOB, kinds.WORKLOAD, kinds.LOCAL_QUEUE, kinds.CLUSTER_QUEUE)
        made += (kinds.RESOURCE_FLAVOR, kinds.WORKLOAD_PRIORITY_CLASS)
        return {
            (each["metadata"].get("namespace"), each["metadata"]["name"])
            for kind in made
            for each in api.items(kind.path())
        }

    def ours(api, kind):
        return api.items(kind.path(), labelSelector=f"app.kubernetes.io/name={APP}")

    with Sandbox() as cluster, Api.from_kubeconfig(cluster.kubeconfig) as api:
        installer = start_demo("--kubeconfig", cluster.kubeconfig, "--context", "sandbox")
        assert_the_example_waits(installer)
        api.create(
            kinds.RESOURCE_FLAVOR.path(),
            {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ResourceFlavor"}
            | {"metadata": {"name": "gpu"}},
        )

        guest = Commands(cluster).visibility("demo", "--context=sandbox", "--duration=1")
        assert "Using the installation" in guest.stdout
        prefix = re.search(rf"{DEMO_LABEL}=(\S+)", guest.stdout)[1]
        assert [each for each in names(api) if prefix in str(each)] == []
        assert_the_example_waits(installer)

        installer.end(signal.SIGTERM)
        assert names(api) == {(None, "gpu")}
        assert ours(api, kinds.API_SERVICE) == ours(api, kinds.MUTATING_WEBHOOKS) == []
        eventually(lambda: api.items(kinds.NAMESPACE.path(), labelSelector=DEMO_LABEL), [])


def refusal(environment, *arguments):
    result = subprocess.run([*DEMO, *arguments], env=environment, capture_output=True, text=True)
    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--duration=0", "above 0"),
        ("--duration=nan", "above 0"),
        ("--kubeconfig=", "cannot be empty"),
        ("--image=server:1", "need --kubeconfig or --context"),
        ("--context=x --image=server:1 --external=localhost:8082", "only one of"),
        ("--context=x --external=localhost", "is not HOST:PORT"),
        ("--bind-address=127.0.0.2", "needs --external"),
        ("--kubeconfig=absent", "absent: no such file"),
        ("--context=absent", "cannot use kubeconfig"),
        ("--context=sandbox", "cannot reach https://127.0.0.1:"),
    ],
)
def test_a_mistake_gets_one_line(environment, arguments, message):
    assert message in refusal(environment, *arguments.split())


def test_a_missing_permission_stops_it_before_it_makes_anything(sandbox, api, environment):
    line = refusal(environment, "--kubeconfig", sandbox.kubeconfig_for("visitor"))

    assert "missing permission to create namespaces" in line
    assert api.items(kinds.NAMESPACE.path(), labelSelector=DEMO_LABEL) == []
