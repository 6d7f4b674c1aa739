"""`make bench [ARGS=PART]`, on Linux. docs/performance.md has the method."""

import argparse
import os
import sys
from pathlib import Path

from tests.bench import (
    admission,
    churn,
    dashboard,
    failover,
    freshness,
    idle,
    local,
    placement,
    pods,
    records,
    scaling,
    stalls,
    wide,
)
from tests.bench.peer import Peer, PeerError

PARTS = {
    # First, since it measures the memory of this process.
    "churn": churn.main,
    "reads": lambda: scaling.main(peer, options.plot),
    "stalls": stalls.main,
    "wide": wide.main,
    "freshness": freshness.main,
    "idle": idle.main,
    "admission": admission.main,
    "failover": failover.main,
    "placement": placement.main,
    "pods": pods.main,
    "records": records.main,
    "local": local.main,
    "dashboard": dashboard.main,
}

parser = argparse.ArgumentParser(
    prog="make bench", description="Exits with 1 if a target is missed."
)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
parser.add_argument(
    "--peer",
    metavar="URL",
    help="the kube-apiserver of an empty throwaway cluster on loopback that runs Kueue. It is "
    "filled with Workloads, using the credentials in $KUBECONFIG",
)
parser.add_argument("--peer-pid", type=int, metavar="PID", help="Kueue's, for its CPU and memory")
parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw reads against queue size")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"no such part: {', '.join(sorted(unknown))}")
if options.plot and not (options.plot.suffix == ".svg" and options.plot.parent.is_dir()):
    parser.error("--plot takes an .svg file in a directory that exists")
try:
    kubeconfig = Path(os.environ.get("KUBECONFIG") or Path.home() / ".kube/config")
    peer = Peer(options.peer, kubeconfig, options.peer_pid) if options.peer else None
except PeerError as error:
    parser.error(str(error))
met = [PARTS[name]() for name in options.parts or PARTS]
sys.exit(0 if all(met) else 1)
