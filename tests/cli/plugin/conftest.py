import base64
import os
from typing import NamedTuple

import pytest
import yaml

from tests.cli.plugin.standin import CA, OURS, StandIn
from visibility.cli.plugin import main

RESOURCES = ("queuepositions", "queuepreviews", "clusterqueuesummaries", "localqueuesummaries")


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def no_other_cluster(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("KUBERNETES_", "NO_COLOR")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))


@pytest.fixture
def write_config(tmp_path):
    def write(server, user=None, file="config", **cluster):
        if not {"certificate-authority", "insecure-skip-tls-verify"} & set(cluster):
            cluster["certificate-authority-data"] = base64.b64encode(CA.cert_pem.bytes()).decode()
        context = {"cluster": "lab", "user": "ana", "namespace": "vision"}
        document = {
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": context}],
            "clusters": [{"name": "lab", "cluster": {"server": server, **cluster}}],
            "users": [{"name": "ana", "user": {"token": "secret"} if user is None else user}],
        }
        (tmp_path / file).write_text(yaml.safe_dump(document))
        return tmp_path / file

    return write


@pytest.fixture
def cluster(write_config):
    """A stand-in that the kubeconfig points to, with our API in its discovery."""
    with StandIn() as server:
        server.routes[OURS] = {"resources": [{"name": name} for name in RESOURCES]}
        write_config(server.url)
        yield server


@pytest.fixture
def queue(capsys):
    """Runs `kubectl queue` with a line of words, and further words that may hold spaces."""

    def run(line="", *more, entry=main):
        with pytest.raises(SystemExit) as stop:
            entry([*line.split(), *map(str, more)])
        return Result(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def pauses(monkeypatch):
    """The seconds slept, on a clock that moves only by them."""
    slept = []
    monkeypatch.setattr("time.sleep", slept.append)
    monkeypatch.setattr("time.monotonic", lambda: sum(slept))
    return slept
