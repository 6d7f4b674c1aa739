"""`make chaos`. docs/concepts/faults.md has the method."""

import argparse
import functools
import secrets
import sys
from pathlib import Path

from tests.chaos import faults
from tests.chaos.run import plan, run

FAULTS = {fault.__name__: fault for step in plan(0, rounds=2) for fault in step}

parser = argparse.ArgumentParser(
    prog="make chaos", description="Injects faults under a flow of Jobs. Exits with 1 on a failure."
)
parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
parser.add_argument("--rounds", type=int, choices=range(1, 21), default=2, metavar="1..20")
parser.add_argument("--only", nargs="+", choices=sorted(FAULTS), help="inject just these")
parser.add_argument("--logs", type=Path, metavar="DIRECTORY", help="keep the logs and the record")
parser.add_argument("--broken", action="store_true", help="plant bugs, which the checks must find")
options = parser.parse_args()

say = functools.partial(print, flush=True)
say(f"Seed {options.seed}")
if options.broken:
    steps = [(faults.stall_followers_watch,), (faults.kill_leader,)]
    how = {"program": "tests.chaos.broken", "patience": 30}
else:
    steps = [(FAULTS[name],) for name in options.only or ()] or plan(options.seed, options.rounds)
    how = {"health": True}
verdicts = run(options.seed, steps, logs=options.logs, say=say, **how)

say()
for claim, figures, violations in verdicts:
    say(f"{'FAILED' if violations else 'ok':6}  {claim}: {figures}")
    for violation in list(dict.fromkeys(violations))[:3]:
        say(f"        {violation[:200]}")
failed = [bool(verdict.violations) for verdict in verdicts]
# No crash is planted, so the last check need not fail.
sys.exit(not all(failed[:-1]) if options.broken else any(failed))
