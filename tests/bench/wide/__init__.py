"""A wide cluster, at full size and at a tenth: the core, a whole replica, and the estimates."""

from tests.bench.report import Targets
from tests.bench.wide import core, estimates, replica


def main() -> bool:
    targets = Targets()
    for part in (replica, estimates, core):
        part.measure(targets)
    return targets.report()
