"""Commands name the cluster that they write to, and say why they cannot reach it."""

import sys

import pytest

from tests.support.cluster import Commands
from visibility.cli import admin, plugin
from visibility.cli.common import run


@pytest.fixture
def command(capsys):
    def invoke(line):
        program, *words = line.split()
        with pytest.raises(SystemExit) as stop:
            plugin.main(words) if program == "queue" else run(admin.app, program, words)
        return (stop.value.code, *capsys.readouterr())

    return invoke


@pytest.mark.parametrize(
    "line",
    [
        "visibility install --image x",
        "visibility uninstall --release-jobs",
        "queue resize job/a --to-fit",
    ],
)
def test_the_cluster_is_named_before_the_first_request(lab, command, line):
    class Marking(list):
        def append(self, request):
            print("a request", file=sys.stderr)

    lab.staging.requests = Marking()
    lab.merge(lab.write("a"), lab.write("b", "prod"))
    _, out, err = command(line)
    notice = f"Cluster: context 'staging', server {lab.staging.url}"
    assert (err.splitlines()[:2], lab.prod.requests) == ([notice, "a request"], [])
    assert notice not in out


def test_the_demo_keeps_to_the_context_that_it_started_with(lab, command, monkeypatch):
    targets = []
    monkeypatch.setattr("visibility.demo.run.run_on_cluster", lambda t, *_: targets.append(t))
    file = lab.write()
    command("visibility demo --kubeconfig config")
    assert [(target.kubeconfig, target.context) for target in targets] == [(str(file), "staging")]


@pytest.mark.parametrize("line", ["visibility uninstall", "queue list"])
@pytest.mark.parametrize(("scheme", "cause"), [("http", "407"), ("socks5", "not allowed")])
def test_a_proxy_that_refuses_is_named_without_its_password(lab, command, line, scheme, cause):
    lab.proxy.refusing = True
    lab.write(proxy_url=f"{scheme}://ana:hunter2@{lab.proxy.address}")
    code, _, err = command(line)
    last = err.splitlines()[-1]
    assert last.startswith(f"error: cannot reach {lab.staging.url} through the proxy 127.0.0.1: ")
    assert (code, cause in last, "hunter2" in err) == (1, True, False)


def test_the_real_server_sees_whom_the_kubeconfig_impersonates(lab, sandbox):
    text = sandbox.kubeconfig.read_text().replace("  user:\n", "  user:\n    as: nobody\n")
    result = Commands(sandbox).visibility(
        "install", "--image=x", "--dry-run", kubeconfig=lab.put("config", text), check=False
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert "missing permission to" in result.stderr
