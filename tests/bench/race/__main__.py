"""`python -m tests.bench.race`, on Linux. docs/performance.md has the method."""

import argparse
import shlex
import shutil
import sys
from fractions import Fraction
from pathlib import Path

from tests.bench.race import main
from tests.bench.race.scenarios import SCENARIOS
from tests.bench.race.systems import Peer

parser = argparse.ArgumentParser(
    prog="python -m tests.bench.race", description="Exits with 1 if a target is missed."
)
parser.add_argument("names", nargs="*", metavar="SCENARIO", help=f"any of {', '.join(SCENARIOS)}")
parser.add_argument(
    "--peer-command",
    type=shlex.split,
    action="append",
    default=[],
    metavar="COMMAND",
    help="runs Kueue, in one process, against the cluster in $KUBECONFIG; may be repeated",
)
parser.add_argument("--peer-crds", type=Path, metavar="DIRECTORY", help="holds the peer's CRDs")
defaults = ", ".join(f"{float(each.scale):g} for {name}" for name, each in SCENARIOS.items())
parser.add_argument(
    "--scale", type=Fraction, help=f"the share of the Workloads to submit (default: {defaults})"
)
parser.add_argument("--cohorts", type=int, help="how many cohorts, each with all its queues")
options = parser.parse_args()
if unknown := set(options.names) - set(SCENARIOS):
    parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
if options.peer_command and not (options.peer_crds and any(options.peer_crds.glob("*.yaml"))):
    parser.error("--peer-command needs --peer-crds, a directory of .yaml files")

peers = []
for number, command in enumerate(options.peer_command, 1):
    if not (program := command and shutil.which(command[0])):
        parser.error(f"--peer-command: cannot run {shlex.join(command)!r}")
    name = "Kueue" if len(options.peer_command) == 1 else f"Kueue {number}"
    # It will run in the sandbox's directory.
    peers.append(Peer([str(Path(program).absolute()), *command[1:]], options.peer_crds, name))

sizes = {"scale": options.scale, "cohorts": options.cohorts}
given = {field: value for field, value in sizes.items() if value is not None}
scenarios = {name: SCENARIOS[name]._replace(**given) for name in options.names or SCENARIOS}
for scenario in scenarios.values():
    classes = {submission.class_ for submission in scenario.submissions()}
    if scenario.scale > 1 or classes != set(scenario.classes):
        parser.error("--scale must be at most 1, and with --cohorts leave Workloads of each class")
sys.exit(0 if main(peers, scenarios) else 1)
