import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from visibility.sandbox import Sandbox, SandboxError, binaries


def add_programs(directory, names):
    directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        (directory / name).write_text("#!/bin/sh\necho 'no luck' >&2\nexit 3\n")
        (directory / name).chmod(0o755)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setattr(binaries.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    return tmp_path / "cache"


def test_assets_name_what_is_missing(tmp_path, monkeypatch):
    add_programs(tmp_path, ["etcd", "kube-apiserver", "kubectl"])
    (tmp_path / "kube-scheduler").write_text("not executable")
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))

    with pytest.raises(SandboxError, match="no executable kube-controller-manager, kube-sched"):
        binaries.find_binaries()
    assert binaries.find_binaries(["etcd", "kubectl"]) == tmp_path


def test_a_program_that_will_not_start_is_named_with_its_last_words(tmp_path, monkeypatch):
    add_programs(tmp_path, ["etcd", "kube-apiserver", "kubectl"])
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    sandbox = Sandbox(controller_manager=False, scheduler=False)

    with pytest.raises(SandboxError, match=r"^(etcd|kube-apiserver) exited with status 3: no luck"):
        sandbox.__enter__()
    assert not sandbox.directory.exists()


def test_without_the_extra_one_line_says_what_to_install(cache, monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)

    with pytest.raises(SandboxError, match="pip install py-rattler") as error:
        binaries.find_binaries()
    assert "\n" not in str(error.value)


def test_an_unusable_cache_is_reported(cache):
    cache.write_text("a file in the way")

    with pytest.raises(SandboxError, match="cannot write the cache"):
        binaries.find_binaries()


def test_concurrent_callers_share_one_download(cache, monkeypatch):
    downloads = []
    together = threading.Barrier(4)

    async def download(staging, *_):
        downloads.append(staging)
        add_programs(staging / "prefix" / "bin", [*binaries.PROGRAMS, "kubeadm"])

    def find(_):
        together.wait()
        return tuple(sorted(path.name for path in binaries.find_binaries().iterdir()))

    monkeypatch.setattr(binaries, "_download", download)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(find, range(4))) == {binaries.PROGRAMS}
    assert len(downloads) == 1


def test_an_interrupted_download_is_not_taken_for_a_complete_one(cache, monkeypatch):
    async def download(staging, *_):
        add_programs(staging / "prefix" / "bin", binaries.PROGRAMS)
        raise SandboxError("connection lost")

    monkeypatch.setattr(binaries, "_download", download)
    for _ in range(2):
        with pytest.raises(SandboxError, match="connection lost"):
            binaries.find_binaries()
    assert [path.name for path in cache.iterdir()] == ["lock"]


def test_a_tool_is_fetched_alone_and_once_for_each_version(cache, monkeypatch):
    fetched = []

    async def download(staging, prefix, wanted):
        fetched.extend(wanted.packages)
        add_programs(staging / "prefix" / "bin", ["tool", "other"])

    monkeypatch.setattr(binaries, "_download", download)
    found = {binaries.find_tool("tool", f"kit =={version}") for version in (1, 2, 1)}
    assert fetched == ["kit ==1", "kit ==2"]
    assert [list(path.parent.iterdir()) for path in found] == [[path] for path in found]
