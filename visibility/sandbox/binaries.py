"""Finds the control plane's programs, downloading them once if need be."""

import asyncio
import fcntl
import os
import platform
import shutil
import sys
from collections.abc import Collection
from pathlib import Path

import platformdirs

from visibility.model.names import APP
from visibility.sandbox.errors import SandboxError

KUBERNETES_VERSION = "1.34.3"
ASSETS_VARIABLE = "KUBEBUILDER_ASSETS"
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")

_CHANNEL = "conda-forge"
_PACKAGES = (
    f"kubernetes-server =={KUBERNETES_VERSION}",
    f"kubernetes-client =={KUBERNETES_VERSION}",
    "etcd >=3.4.16,<3.7",
)


def find_binaries(needed: Collection[str] = PROGRAMS) -> Path:
    """The directory that holds the programs: KUBEBUILDER_ASSETS if set, else the user's cache."""
    if assets := os.environ.get(ASSETS_VARIABLE):
        directory = Path(assets).absolute()
        if missing := _missing(directory, needed):
            raise SandboxError(
                f"{ASSETS_VARIABLE} ({directory}) has no executable {', '.join(missing)}; "
                f"add what is missing, or unset it to download from {_CHANNEL}"
            )
        return directory
    release = f"kubernetes-{KUBERNETES_VERSION}-{platform.machine()}"
    prefix = platformdirs.user_cache_path(APP) / release
    if _missing(prefix / "bin", PROGRAMS):
        try:
            _fill_cache(prefix)
        except OSError as error:
            raise SandboxError(f"cannot write the cache in {prefix.parent}: {error}") from error
    return prefix / "bin"


def _missing(directory: Path, programs: Collection[str]) -> list[str]:
    return [name for name in programs if not shutil.which(directory / name)]


def _fill_cache(prefix: Path) -> None:
    """One process downloads while others wait, and the rename shows them all or nothing."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("Waiting for another download of Kubernetes to finish", file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not _missing(prefix / "bin", PROGRAMS):
            return
        staging = prefix.parent / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        try:
            asyncio.run(_download(staging, prefix))
            for program in (staging / "prefix" / "bin").iterdir():
                if program.name not in (*PROGRAMS, "etcdctl"):
                    program.unlink()
            shutil.rmtree(prefix, ignore_errors=True)
            (staging / "prefix").rename(prefix)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


async def _download(staging: Path, final_prefix: Path) -> None:
    try:
        import rattler
    except ImportError as error:
        raise SandboxError(
            "downloading Kubernetes needs the `sandbox` extra: run `pip install py-rattler`, "
            f"or set {ASSETS_VARIABLE} to a directory with {', '.join(PROGRAMS)}"
        ) from error

    print(
        f"Downloading Kubernetes {KUBERNETES_VERSION} and etcd from {_CHANNEL} "
        f"into {final_prefix} (about 150 MB, once)",
        file=sys.stderr,
    )
    try:
        records = await rattler.solve(
            [_CHANNEL],
            _PACKAGES,
            gateway=rattler.Gateway(cache_dir=staging / "index", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            staging / "prefix",
            cache_dir=staging / "packages",
            alternative_target_prefix=final_prefix,
            execute_link_scripts=False,
            show_progress=True,
        )
    # rattler's errors have no common base class.
    except Exception as error:
        raise SandboxError(
            f"cannot download Kubernetes from {_CHANNEL}: {' '.join(str(error).split())} "
            f"(set {ASSETS_VARIABLE} to use binaries of your own)"
        ) from error
