"""Finds the control plane's programs and other tools, downloading them once if need be."""

import asyncio
import fcntl
import os
import platform
import re
import shutil
import sys
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import platformdirs

from visibility.model.names import APP
from visibility.sandbox.errors import SandboxError

KUBERNETES_VERSION = "1.34.3"
ASSETS_VARIABLE = "KUBEBUILDER_ASSETS"
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")

_CHANNEL = "conda-forge"


class _Download(NamedTuple):
    title: str
    packages: tuple[str, ...]
    programs: tuple[str, ...]
    alternative: str
    """What to do in place of downloading."""
    extras: tuple[str, ...] = ()


_CONTROL_PLANE = _Download(
    f"Kubernetes {KUBERNETES_VERSION} and etcd (about 150 MB)",
    (
        f"kubernetes-server =={KUBERNETES_VERSION}",
        f"kubernetes-client =={KUBERNETES_VERSION}",
        "etcd >=3.4.16,<3.7",
    ),
    PROGRAMS,
    f"set {ASSETS_VARIABLE} to a directory with {', '.join(PROGRAMS)}",
    extras=("etcdctl",),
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
    return _cached(f"kubernetes-{KUBERNETES_VERSION}", _CONTROL_PLANE)


def find_tool(program: str, package: str, beside: tuple[str, ...] = ()) -> Path:
    """Finds a program that only tests need. `package` is a conda spec, such as `NAME ==1.2`.

    The programs named in `beside` are in the same directory.
    """
    assets = os.environ.get(ASSETS_VARIABLE)
    if assets and not _missing(Path(assets), [program, *beside]):
        return Path(assets).absolute() / program
    alternative = f"put {program} in the directory that {ASSETS_VARIABLE} names"
    folder = re.sub(r"[^\w.]+", "-", f"{program} {package}").strip("-.")
    return (
        _cached(folder, _Download(package, (package,), (program, *beside), alternative)) / program
    )


def _cached(folder: str, wanted: _Download) -> Path:
    prefix = platformdirs.user_cache_path(APP) / f"{folder}-{platform.machine()}"
    if _missing(prefix / "bin", wanted.programs):
        try:
            _fill_cache(prefix, wanted)
        except OSError as error:
            raise SandboxError(f"cannot write the cache in {prefix.parent}: {error}") from error
    return prefix / "bin"


def _missing(directory: Path, programs: Collection[str]) -> list[str]:
    return [name for name in programs if not shutil.which(directory / name)]


def _fill_cache(prefix: Path, wanted: _Download) -> None:
    """Downloads into `prefix`. Other processes wait, and the rename shows them all or nothing."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("Waiting for another download to finish", file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not _missing(prefix / "bin", wanted.programs):
            return
        staging = prefix.parent / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        try:
            asyncio.run(_download(staging, prefix, wanted))
            for program in (staging / "prefix" / "bin").iterdir():
                if program.name not in (*wanted.programs, *wanted.extras):
                    program.unlink()
            shutil.rmtree(prefix, ignore_errors=True)
            (staging / "prefix").rename(prefix)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


async def _download(staging: Path, final_prefix: Path, wanted: _Download) -> None:
    try:
        import rattler
    except ImportError as error:
        raise SandboxError(
            f"downloading {wanted.title} needs the `sandbox` extra: "
            f"run `pip install py-rattler`, or {wanted.alternative}"
        ) from error

    print(f"Downloading {wanted.title} from {_CHANNEL} into {final_prefix}, once", file=sys.stderr)
    try:
        records = await rattler.solve(
            [_CHANNEL],
            wanted.packages,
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
            f"cannot download {wanted.title} from {_CHANNEL}: {' '.join(str(error).split())} "
            f"(to use binaries of your own, {wanted.alternative})"
        ) from error
