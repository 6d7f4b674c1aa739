"""Runs node.sh in user, network, mount, PID, UTS and IPC namespaces of its own."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from tests.cluster.images import BUSYBOX
from tests.support.cluster import eventually
from visibility.sandbox.binaries import KUBERNETES_VERSION, PROGRAMS, find_binaries, find_tool

# The node's root is nobody special on the host, so it can change nothing there.
FIRST_HOST_ID, IDS = 3_000_000, 70_000
_NODE_PROGRAMS = ("kubelet", "kube-proxy", "kubeadm")


@contextlib.contextmanager
def running(directory):
    """Yields the start of a command line that runs a program in the node's network."""
    _lay_out(directory)
    with contextlib.ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, **options))
            stack.callback(process.kill)
            return process

        holder = start("unshare", "--user", "sleep", "inf")
        eventually(lambda: Path(f"/proc/{holder.pid}/uid_map").read_text(), "")
        for kind in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{kind}").write_text(f"0 {FIRST_HOST_ID} {IDS}")
        enter = ("nsenter", f"--target={holder.pid}")
        # When the first process of a PID namespace ends, all others do.
        apart = ("--net", "--mount", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child")
        env = {"PATH": f"{directory}/bin:/usr/sbin:/usr/bin:/sbin:/bin", "PAUSE_IMAGE": BUSYBOX}
        env |= {"KUBERNETES_VERSION": KUBERNETES_VERSION, "HOME": str(directory)}
        print("Starting the node", flush=True)
        node = start(
            *(*enter, "--user", "unshare", *apart, "bash", "node.sh"),
            cwd=directory,
            env=env,
            stdout=subprocess.PIPE,
            text=True,
        )
        if node.stdout.readline() != "ready\n":
            for log in sorted(directory.glob("logs/*")):
                print(f"--- {log.name}", *log.read_text().splitlines()[-8:], sep="\n")
            raise SystemExit("the node did not start")
        yield ["nsenter", f"--target={node.pid}", "--net"]


def _lay_out(directory):
    """Puts all that the node needs where its user can read it."""
    kubelet = find_tool("kubelet", f"kubernetes-node =={KUBERNETES_VERSION}", _NODE_PROGRAMS)
    (directory / "bin").mkdir()
    for source, programs in ((find_binaries(), PROGRAMS), (kubelet.parent, _NODE_PROGRAMS)):
        for program in programs:
            shutil.copy(source / program, directory / "bin")
    shutil.copy(Path(__file__).with_name("node.sh"), directory)
    for path in (directory, *directory.glob("images/*")):
        os.chown(path, FIRST_HOST_ID, FIRST_HOST_ID)
