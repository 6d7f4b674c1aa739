"""Builds the images without a registry or a daemon, as archives in `images/`."""

import io
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
RELEASE = "02fae10"
CURRENT, RELEASED = "localhost/queue-visibility:current", f"localhost/queue-visibility:{RELEASE}"
BUSYBOX = "localhost/busybox:static"
_BASE_PACKAGES = "python3,python3-venv,python-is-python3,dash,coreutils,base-files,libc-bin"
_CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


def build_all(directory):
    (directory / "images").mkdir()
    storage = directory / "buildah"

    def buildah(*arguments):
        own = ("--root", storage / "root", "--runroot", storage / "run", "--storage-driver", "vfs")
        env = os.environ | {"BUILDAH_ISOLATION": "chroot"}
        return subprocess.check_output(["buildah", *own, *arguments], text=True, env=env).strip()

    def from_files(name, files, *config):
        container = buildah("from", "scratch")
        buildah("add", "--quiet", container, files, "/")
        buildah("config", *config, container)
        buildah("commit", "--quiet", "--rm", container, name)

    def export(name):
        archive = directory / "images" / f"{name.rpartition(':')[2]}.tar"
        buildah("push", "--quiet", name, f"docker-archive:{archive}:{name}")

    from_files(BUSYBOX, _busybox(storage), "--entrypoint", '["/bin/sleep", "inf"]')
    export(BUSYBOX)
    print("Making a base image from Debian's packages", flush=True)
    base = re.search(r"^FROM (\S+)", (ROOT / "deploy/Dockerfile").read_text(), re.MULTILINE)[1]
    pip = {name: os.environ[name] for name in ("PIP_INDEX_URL",) if name in os.environ}
    env = {"PATH": "/usr/bin:/bin", **pip, "PIP_CERT": _CA_BUNDLE}
    from_files(base, _debian(storage), *(f"--env={name}={value}" for name, value in env.items()))
    with tarfile.open(fileobj=io.BytesIO(_git("archive", RELEASE))) as archive:
        archive.extractall(directory / "released", filter="data")
    for name, source in ((CURRENT, ROOT), (RELEASED, directory / "released")):
        print(f"Building {name}", flush=True)
        file = source / "deploy" / "Dockerfile"
        ignored = f"--ignorefile={file}.dockerignore"
        buildah("bud", "--quiet", "--pull-never", ignored, "-f", file, "-t", name, source)
        export(name)
    shutil.rmtree(storage)


def _git(*arguments):
    return subprocess.check_output(["git", "-C", ROOT, *arguments])


def _busybox(storage):
    (programs := storage / "busybox" / "bin").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), programs)
    for name in ("echo", "sh", "sleep"):
        (programs / name).symlink_to("busybox")
    return programs.parent


def _debian(storage):
    """Python as Debian packages it, from this machine's package sources."""
    root, apt = storage / "debian", Path("/etc/apt")
    sources = [*apt.glob("sources.list"), *apt.glob("sources.list.d/debian.*")]
    options = ("--quiet", "--variant=extract", f"--include={_BASE_PACKAGES}")
    subprocess.run(["mmdebstrap", *options, "bookworm", root, *sources], check=True)
    (bundle := root / _CA_BUNDLE.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(_CA_BUNDLE, bundle)
    return root
