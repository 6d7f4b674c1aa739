"""`make test-cluster`: runs scenarios.py against the image on a real node. It needs root."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.cluster import images, node

DEBIAN_PROGRAMS = ("buildah", "busybox", "containerd", "ip", "iptables", "mmdebstrap", "runc")
DEBIAN_PACKAGES = (
    "buildah busybox-static containerd containernetworking-plugins "
    "iproute2 iptables mmdebstrap runc"
)


def main():
    if os.geteuid() != 0:
        return "this needs root, to map user IDs into a namespace"
    if missing := [name for name in DEBIAN_PROGRAMS if not shutil.which(name)]:
        return f"{', '.join(missing)} not found; on Debian 12: apt-get install {DEBIAN_PACKAGES}"
    with tempfile.TemporaryDirectory(prefix="queue-visibility-cluster-") as name:
        directory = Path(name)
        images.build_all(directory)
        with node.running(directory) as in_its_network:
            scenarios = Path(__file__).with_name("scenarios.py")
            pytest = [sys.executable, "-m", "pytest", "-x", "-v", "--timeout=600", scenarios]
            env = os.environ | {"CLUSTER_DIRECTORY": name}
            return subprocess.run([*in_its_network, *pytest, *sys.argv[1:]], env=env).returncode


if __name__ == "__main__":
    sys.exit(main())
