"""Replays a Standard Workload Format trace, and scores the estimate made at each submission."""

import argparse
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.bench.estimates.figures import LEAST_WAIT, breakdown, figures
from tests.bench.estimates.replay import Replay
from visibility.cli.plugin.printing.words import duration
from visibility.replay import swf

# In strict order the same load needs more room, or the queue only ever grows.
_STRICT_HEADROOM = 1.28
_HEADER = (
    "| queue | Jobs scored | given no time | position ÷ rate, within 2x | within 2x "
    "| 90% bound holds | median width |\n|---|--:|--:|--:|--:|--:|--:|"
)


def queue(text):
    if not (match := re.fullmatch(r"(BestEffortFIFO|StrictFIFO|backfill):([1-9][0-9]{0,8})", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not like StrictFIFO:128")
    return match[1], int(match[2])


def count(text):
    if not re.fullmatch("[1-9][0-9]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up")
    return int(text)


def arguments():
    parser = argparse.ArgumentParser("make bench-estimates", description=__doc__)
    parser.add_argument("trace", metavar="TRACE", type=Path, help="an SWF file, or one gzipped")
    parser.add_argument(
        "--queue",
        type=queue,
        action="append",
        metavar="STRATEGY:CPUS",
        help="STRATEGY may also be backfill. May be repeated; "
        "by default BestEffortFIFO with the machine's CPUs, "
        f"and StrictFIFO with {_STRICT_HEADROOM} times as many",
    )
    parser.add_argument("--jobs", type=count, help="replay only the first so many")
    parser.add_argument("--no-limits", action="store_true", help="hide the requested times")
    parser.add_argument(
        "--known-run-times", action="store_true", help="tell the estimator each real run time"
    )
    parser.add_argument(
        "--no-shortcut", action="store_true", help="run the whole admission loop in each scenario"
    )
    parser.add_argument(
        "--rough", action="store_true", help="score rough forecasts, of the Jobs that get one"
    )
    parser.add_argument("--details", action="store_true", help="also score parts of the Jobs")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw the calibration")
    parser.add_argument("--processes", type=count, default=2, help="replays at a time (2)")
    options = parser.parse_args()
    if (plot := options.plot) and not (plot.suffix in (".svg", ".png") and plot.parent.is_dir()):
        parser.error("--plot takes an .svg or .png file in a directory that exists")
    return options


def replay(title, strategy, cpus, entries, use_shortcut, rough, knows_run_times):
    began = time.process_time()

    def progress(done):
        if done % 5000 == 0 or done == len(entries):
            spent = time.process_time() - began
            print(f"{title}: {done:,} of {len(entries):,} Jobs, {spent:.0f} s", file=sys.stderr)

    outcomes = Replay(strategy, cpus, use_shortcut, rough, knows_run_times).run(entries, progress)
    return [outcome for outcome in outcomes if outcome.p50 is not None] if rough else outcomes


def row(title, outcomes):
    if (f := figures(outcomes)) is None:
        return f"| {title} | none waited over {LEAST_WAIT} s and was given a time | | | | | |"
    return (
        f"| {title} | {f.jobs:,} | {f.unanswered:,} | {f.naive_within_2x:.1%} | {f.within_2x:.1%} "
        f"| {f.within_bound:.1%} | {f.width:.2f}x, {duration(f.width_seconds)} |"
    )


def main():
    options = arguments()
    try:
        trace = swf.read(options.trace)
    except swf.TraceError as error:
        sys.exit(f"error: {error}")
    entries = trace.entries[: options.jobs]
    if options.no_limits:
        entries = [
            e._replace(seconds=min(e.seconds, e.limit or e.seconds), limit=None) for e in entries
        ]
    size = trace.cpus or max(entry.cpus for entry in entries)
    usual = [("BestEffortFIFO", size), ("StrictFIFO", round(size * _STRICT_HEADROOM))]
    print(f"{options.trace.name}: {len(entries):,} Jobs; {trace.unusable:,} lines are incomplete")
    with ProcessPoolExecutor(options.processes) as pool:
        running = {}
        for strategy, cpus in dict.fromkeys(options.queue or usual):
            title = f"{strategy}, {cpus} CPUs"
            fitting = [entry for entry in entries if entry.cpus <= cpus]
            if too_large := len(entries) - len(fitting):
                print(f"{title}: {too_large:,} Jobs can never fit, and are left out")
            case = (title, strategy, cpus, fitting, not options.no_shortcut, options.rough)
            running[title] = pool.submit(replay, *case, options.known_run_times)
        results = {title: future.result() for title, future in running.items()}
    print(f"\n{_HEADER}")
    for title, outcomes in results.items():
        print(row(title, outcomes))
        for part, some in breakdown(outcomes) if options.details else ():
            print(row(f"- {part}", some))
    if options.plot:
        from tests.bench.estimates.plot import draw

        draw(results, options.plot)


if __name__ == "__main__":
    main()
