"""`make bench [ARGS=PART]`, on Linux. docs/performance.md has the method."""

import argparse
import sys

from tests.bench import admission, scaling

PARTS = {"scaling": scaling.main, "admission": admission.main}

parser = argparse.ArgumentParser(
    prog="make bench", description="Exits with 1 if a target is missed."
)
parser.add_argument("part", nargs="?", choices=PARTS)
chosen = parser.parse_args().part
met = [run() for name, run in PARTS.items() if chosen in (None, name)]
sys.exit(0 if all(met) else 1)
