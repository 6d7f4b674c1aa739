import os

import pytest

from tests.kubeconfig.lab import Lab


@pytest.fixture
def lab(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("KUBE"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)
    with Lab(tmp_path, monkeypatch) as running:
        yield running
