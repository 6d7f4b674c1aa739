"""Draws the waits of one or more replays. It needs matplotlib."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from visibility.replay.player import Outcome

_TICKS = {60: "1m", 600: "10m", 3600: "1h", 6 * 3600: "6h", 86400: "1d", 7 * 86400: "7d"}


def draw(replays: Mapping[str, Sequence[Outcome]], path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    tail, by_size = figure.subplots(1, 2)
    lines = []
    for outcomes in replays.values():
        ran = [outcome for outcome in outcomes if outcome.waiting_since is None]
        waits = sorted(max(1.0, outcome.waited) for outcome in ran) or [1.0]
        lines += tail.step(waits, [1 - n / len(waits) for n in range(len(waits))])
        classes = defaultdict[int, list[float]](list)
        for outcome in ran:
            classes[1 << max(0, math.ceil(outcome.entry.cpus) - 1).bit_length()].append(
                outcome.waited
            )
        sizes = sorted(classes) or [1]
        by_size.plot(sizes, [fmean(classes[size] or [0]) / 3600 for size in sizes], marker="o")
    tail.set(xscale="log", yscale="log", xlabel="wait", ylabel="share of jobs that waited as long")
    tail.set_xticks(list(_TICKS), list(_TICKS.values()))
    tail.set_xlim(left=30)
    by_size.set_xscale("log", base=2)
    by_size.xaxis.set_major_formatter("{x:.0f}")
    by_size.set(xlabel="processors, up to", ylabel="mean wait in hours")
    # Between dollar signs, a file's name would be read as a formula.
    by_size.legend(lines, [name.replace("$", r"\$") for name in replays])
    figure.savefig(path)
