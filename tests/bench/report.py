"""Figures beside their targets, as the tables of docs/performance.md."""

import sys
import time


def progress(step):
    print(time.strftime("%T"), step, file=sys.stderr, flush=True)


def table(*rows):
    header, *body = rows
    print()
    for row in (header, ["---"] * len(header), *body):
        print(f"| {' | '.join(map(str, row))} |", flush=True)


class Targets:
    def __init__(self):
        self._rows = []

    def at_most(self, measure, value, target, unit="", digits=2):
        result = f"{value:,.{digits}f}{unit}"
        self._rows.append((measure, result, f"at most {target:g}{unit}", value <= target))

    def at_least(self, measure, value, target, unit="", digits=0):
        result = f"{value:,.{digits}f}{unit}"
        self._rows.append((measure, result, f"at least {target:g}{unit}", value >= target))

    def report(self):
        """Returns whether all are met."""
        rows = [(*row, "met" if met else "**missed**") for *row, met in self._rows]
        table(("measure", "result", "target", ""), *rows)
        return all(met for *_, met in self._rows)
