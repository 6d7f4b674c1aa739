"""Races Kueue through the scenarios of its own scalability test, on a real kube-apiserver."""

import statistics

from tests.bench.race.run import WRITTEN, run
from tests.bench.race.scenarios import SCENARIOS
from tests.bench.race.systems import Ours
from tests.bench.report import Targets, progress, table


def main(peers=(), scenarios=SCENARIOS) -> bool:
    """Without a peer, the only target is that quota holds."""
    met = True
    for name, scenario in scenarios.items():
        results = {}
        for system in (Ours(), *peers):
            progress(f"{name}: starting {system.name}")
            results[system.name] = run(system, scenario)
        met &= _report(name, scenario, results)
    return met


def _report(name, scenario, results):
    size = f"{len(scenario.cohort_of):,} ClusterQueues, {len(scenario.submissions()):,} Workloads"
    columns = [_figures(scenario, result) for result in results.values()]
    table(
        (f"{name}: {size}", *results),
        *((measure, *(column[measure] for column in columns)) for measure in columns[0]),
    )
    targets = Targets()
    for system, result in results.items():
        for excess in result.ledger.excesses[:5]:
            progress(f"{system}: {excess}")
    ours = results.pop(Ours.name)
    targets.at_most("reservations beyond quota", len(ours.ledger.excesses), 0, digits=0)
    for system, theirs in results.items():
        targets.at_most(f"wall time ÷ {system}'s", ours.wall_seconds / theirs.wall_seconds, 1)
        for class_ in scenario.classes:
            a, b = (statistics.mean(r.ledger.waits()[class_.name]) for r in (ours, theirs))
            targets.at_most(f"mean wait of {class_.name} Workloads ÷ {system}'s", a / b, 1)
        targets.at_most(f"CPU ÷ {system}'s", ours.cpu_seconds / theirs.cpu_seconds, 0.5)
        targets.at_most(f"peak memory ÷ {system}'s", ours.peak_bytes / theirs.peak_bytes, 0.5)
    return targets.report()


def _figures(scenario, result):
    ledger, waits = result.ledger, result.ledger.waits()
    return {
        "wall time, s": f"{result.wall_seconds:.1f}",
        "of which submitting, s": f"{result.submitting_seconds:.1f}",
        **{
            f"wait of {class_.name} Workloads, mean (p95), s": _mean_and_p95(waits[class_.name])
            for class_ in scenario.classes
        },
        "preemptions": f"{ledger.preemptions:,}",
        "reservations beyond quota": len(ledger.excesses),
        "CPU, s": f"{result.cpu_seconds:.1f}",
        "peak memory, MB": f"{result.peak_bytes / 1e6:.0f}",
        **{f"writes of {resource}": f"{result.writes[resource]:,}" for resource in WRITTEN},
        "kube-apiserver's CPU, s": f"{result.apiserver_cpu_seconds:.1f}",
        "the driver's CPU, s": f"{result.driver_cpu_seconds:.1f}",
    }


def _mean_and_p95(values):
    return f"{statistics.mean(values):.2f} ({sorted(values)[int(0.95 * len(values))]:.2f})"
