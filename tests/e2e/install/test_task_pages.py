"""The task pages' commands, each under the role that its page names, in `visibility sandbox`."""

import functools
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import objects
from tests.support.cluster import eventually

ROOT = Path(__file__).parents[3]
# In this order, each finds what it speaks of.
PAGES = [
    "set-up-queues",
    "find-your-job",
    "read-from-a-program",
    "try-without-installing",
    "history-and-usage",
    "try-a-change",
    "hold-and-prioritise",
    "resize",
    "limit-concurrency",
    "enforce-queueing",
    "queue-head",
]
WITH_TESTS_OF_THEIR_OWN = {"dashboard", "install", "queue-other-kinds", "queue-pods", "sandbox"}
ROLE = re.compile(r"role\s+\[?`queue-visibility-(user|admin)`|cluster\s+administrator")
COMMAND = re.compile(
    r"^(?:    |\$ |    \$ )(kubectl (?:.*<<EOF\n(?s:.*?)EOF|(?:.*\\\n)*.*))", re.MULTILINE
)
# Nothing may wait for long, or reach for a host that is only an example.
# Nor may train-7 start by preemption, since the next page resizes it.
EDITS = {
    "value: 1000000": "value: 0",
    "--timeout 2h": "--timeout 1s",
    "sslmode=require'": "' --dry-run=server",
}
EXIT_CODES = {"queue wait": 3, "--requests cpu=2": 1}


class Shell:
    def __init__(self, exports, directory):
        self._exports, self.directory = exports, directory
        (directory / "deploy").symlink_to(ROOT / "deploy")

    def __call__(self, script, user=None, exit_code=0, input=None):
        """Runs it as a cluster administrator, or as this user."""
        config = f"export KUBECONFIG={self.kubeconfig(user)}\n" if user else ""
        command = ["bash", "-o", "pipefail", "-c", self._exports + config + script]
        env = os.environ | {"HOME": str(self.directory)}
        options = {"cwd": self.directory, "env": env, "text": True, "timeout": 120}
        result = subprocess.run(command, input=input, capture_output=True, **options)
        assert result.returncode == exit_code, f"{user}: {script}\n{result.stdout}{result.stderr}"
        return result.stdout

    def kubeconfig(self, user):
        if not (file := self.directory / user).exists():
            config = yaml.safe_load(self("kubectl config view --raw"))
            token = self(f"kubectl -n vision create token {user}").strip()
            config["users"][0]["user"] = {"token": token}
            config["contexts"][0]["context"]["namespace"] = "vision"
            file.write_text(yaml.safe_dump(config))
        return file

    def apply(self, *documents):
        self("kubectl apply -f -", input=yaml.safe_dump_all(documents))


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    command = [sys.executable, "-m", "visibility", "sandbox"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            exports = sandbox.stdout.readline() + sandbox.stdout.readline()
            yield Shell(exports, tmp_path_factory.mktemp("pages"))
        finally:
            sandbox.send_signal(signal.SIGINT)
    assert sandbox.returncode == 0
    assert not Path(re.search(r"KUBECONFIG=(\S+)", exports)[1]).exists()


def text_of(page):
    return (ROOT / "docs" / "tasks" / f"{page}.md").read_text()


def run_page(shell, page):
    text = text_of(page)
    assert COMMAND.search(text)
    for match in COMMAND.finditer(text):
        roles = [each[1] for each in ROLE.finditer(text, 0, match.start())]
        assert roles, f"{page} names no role before {match[1]}"
        command = match[1].replace("\n    ", "\n").partition(" | jq")[0]
        for old, new in EDITS.items():
            command = command.replace(old, new)
        if "queue dashboard" not in command:
            code = next((code for words, code in EXIT_CODES.items() if words in command), 0)
            shell(command, roles[-1], code)


def gpu_job(name, pods, queue="main", **fields):
    template = objects.pod_template(requests={"cpu": "1", "nvidia.com/gpu": "1"})
    template["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": "1"}
    template["metadata"] = {"annotations": {"sandbox.queue-visibility.dev/run-seconds": "forever"}}
    fields |= {"parallelism": pods, "completions": pods, "template": template}
    return objects.job(name, namespace="vision", queue=queue, **fields)


def test_every_page_is_run():
    assert {page.stem for page in ROOT.glob("docs/tasks/*.md")} == {
        *PAGES,
        *WITH_TESTS_OF_THEIR_OWN,
    }


def test_the_example_does_what_its_page_says(shell):
    run_page(shell, PAGES[0])

    def jobs():
        items = json.loads(shell("kubectl queue list -n vision --running -o json"))["items"]
        return [(each["state"], "latestStartTime" in each.get("estimate", {})) for each in items]

    eventually(jobs, [("Waiting", True), ("Admitted", False), ("Admitted", False)])
    summary = json.loads(shell("kubectl queue top clusterqueue/research -o json"))
    assert [each["borrowed"] for each in summary["quotas"] if each["flavor"] == "a100"] == ["4"]
    assert summary["fairSharing"]["weight"] == "3"
    assert "Unsupported" not in shell("kubectl get events -A; visibility doctor")


@pytest.fixture(scope="module")
def scene(shell):
    """A user and an admin, and Jobs of the names that the pages use. Two GPUs are free."""
    shell(
        "set -e; kubectl apply -f deploy/examples/teams.yaml -f deploy/examples/queues.yaml\n"
        "kubectl -n vision delete jobs --all\n"
        "for name in user admin; do kubectl -n vision create serviceaccount $name; done\n"
        "role='--clusterrole=queue-visibility-user --serviceaccount=vision:user'\n"
        "for name in vision team; do kubectl -n $name create rolebinding user $role; done\n"
        "kubectl create clusterrolebinding the-admin ${role//user/admin}\n"
        "kubectl annotate clusterqueue research queue-visibility.dev/backfill-"
    )
    eventually(lambda: json.loads(shell("kubectl get workloads -A -o json"))["items"], [])
    shell.apply(gpu_job("holder", 14))
    shell("kubectl queue wait -n vision holder")
    sweep = (gpu_job(f"lr-{n}", 8, labels={"sweep": "lr"}) for n in range(2))
    shell.apply(gpu_job("train-7", 8), gpu_job("train-5", 8), gpu_job("typo", 1, "mian"), *sweep)
    (shell.directory / "train.yaml").write_text(yaml.safe_dump(gpu_job("train-8", 2)))
    (shell.directory / "queues.yaml").write_text(yaml.safe_dump(objects.cluster_queue("new")))
    eventually(lambda: shell("kubectl queue position train-7", "user"))


@pytest.mark.parametrize("page", PAGES[1:3])
def test_the_first_pages_commands_work_under_its_role(shell, scene, page):
    run_page(shell, page)


def test_the_programs_run(shell, scene):
    text = text_of("read-from-a-program")
    once, watching = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert "\t0\tWaitingForQuota" in shell(f"{sys.executable} -", "user", input=once)
    briefly = watching.replace("=600", "=1")
    assert shell(f"{sys.executable} -", "user", input=briefly).startswith(
        "ADDED Waiting Waiting for"
    )

    (target,) = json.loads(re.search(r"```json\n(.*?)```", text, re.DOTALL)[1])["targets"]
    answer = json.loads(shell(f"kubectl get --raw '{target['url']}'", "grafana"))
    first = answer[target["root_selector"]][0]
    cells = [functools.reduce(dict.get, c["selector"].split("."), first) for c in target["columns"]]
    assert cells[0] == 0
    assert None not in cells


@pytest.mark.parametrize("page", PAGES[3:])
def test_the_other_pages_commands_work_under_its_role(shell, scene, page):
    run_page(shell, page)
