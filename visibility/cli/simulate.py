"""`visibility simulate`."""

import sys
from collections.abc import Iterator, Sequence
from enum import StrEnum
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visibility.cli.common import option
from visibility.cli.reporting import UsageError, printable
from visibility.errors import VisibilityError

if TYPE_CHECKING:
    from visibility.cache.cache import Cache
    from visibility.replay.figures import Figures, Result

_HEADERS = (
    *("CLUSTERQUEUE", "JOBS", "NEVER RAN", "MEAN WAIT", "MEDIAN", "90%", "LONGEST", "LARGE JOBS"),
    *("UTILISATION", "PREEMPTIONS", "PROMISES KEPT"),
)


class Column(StrEnum):
    USER = "user"
    GROUP = "group"
    QUEUE = "queue"


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


def simulate(
    filename: Annotated[
        list[str],
        typer.Option(
            "--filename",
            "-f",
            metavar="FILE",
            help="A set-up: a file or directory of queues, or -. Repeat it to compare set-ups.",
        ),
    ],
    trace: Annotated[
        Path,
        option(
            "FILE",
            "An export of `kubectl queue history`, or a trace in the Standard Workload Format.",
        ),
    ],
    resource: Annotated[
        str | None, option("NAME", "What a processor is. Default: the only resource, or cpu.")
    ] = None,
    by: Annotated[
        Column, typer.Option(help="Jobs with the same one share a LocalQueue.")
    ] = Column.USER,
    plot: Annotated[Path | None, option("FILE", "Also draw the waits, as .svg or .png.")] = None,
    output: Annotated[Format, typer.Option("--output", "-o", help="How to print.")] = Format.TABLE,
) -> None:
    """Replay a trace of jobs through the scheduler, without a cluster."""
    import gc

    import msgspec

    from visibility.cli.plugin.printing.output import Table, dump
    from visibility.cli.plugin.printing.terminal import show
    from visibility.replay import export, figures, swf

    if len(set(filename)) < len(filename):
        raise UsageError("the same set-up is given twice")
    if plot:
        _check_plot(plot)
    caches = {name: _set_up(name) for name in filename}
    is_export = export.is_export(text := swf.read_text(trace))
    jobs = export.read(trace, text) if is_export else swf.read(trace, text)
    if jobs.unusable:
        what = "records" if is_export else "lines"
        _warn(f"{trace}: {jobs.unusable:,} {what} are left out, for want of a time or a size")
    for name, cache in caches.items():
        if strays := {each.local_queue for each in jobs.entries} - {
            None,
            *cache.store.local_queues,
        }:
            first = "/".join(min(filter(None, strays)))
            _warn(f"{name} lacks {len(strays)} of the LocalQueues, such as {first}; see --by")
    gc.freeze()
    replays = {
        name: figures.replay(name, cache, jobs.entries, resource, attrgetter(by))
        for name, cache in caches.items()
    }
    results = [result for result, _ in replays.values()]
    if output is Format.TABLE:
        headers = ("SET-UP",) * (len(results) > 1) + _HEADERS
        show(Table(headers, blank="-").lines(list(_rows(results))))
    else:
        dump({"setups": msgspec.to_builtins(results)}, output)
    if plot:
        from visibility.replay.plot import draw

        try:
            draw({name: outcomes for name, (_, outcomes) in replays.items()}, plot)
        except OSError as error:
            raise VisibilityError(f"{plot}: {error.strerror}") from None


def _check_plot(path: Path) -> None:
    from importlib.util import find_spec

    if path.suffix.lower() not in (".svg", ".png") or not path.parent.is_dir():
        raise UsageError("--plot takes an .svg or .png file in a directory that exists")
    if find_spec("matplotlib") is None:
        raise VisibilityError("--plot needs matplotlib: install queue-visibility[plot]")


def _set_up(name: str) -> "Cache":
    from visibility.cli.plugin.arguments import files, manifests
    from visibility.replay.setup import build

    documents = (
        (source, document)
        for source, documents in files.read_all([name])
        for document in manifests.objects_in(source, documents)
    )
    return build(name, documents, lambda warning: _warn(f"{name}: {warning}"))


def _rows(results: Sequence["Result"]) -> Iterator[list[str]]:
    """The set-ups of one ClusterQueue stand together, so that they are easy to compare."""
    rows = [(each, result.name) for result in results for each in result.cluster_queues]
    rows.sort(key=lambda row: row[0].name)
    if len({each.name for each, _ in rows}) > 1:
        rows += [(result.total, result.name) for result in results]
    for each, setup in rows:
        yield [setup] * (len(results) > 1) + _cells(each)


def _cells(each: "Figures") -> list[str]:
    waits = (
        *(each.mean_wait_seconds, each.median_wait_seconds, each.p90_wait_seconds),
        *(each.longest_wait_seconds, each.large_mean_wait_seconds),
    )
    kept = each.promises - each.promises_moved - each.promises_broken
    return [
        each.name or "(all)",
        f"{each.jobs:,}",
        f"{each.never_ran:,}",
        *map(_wait, waits),
        "" if each.utilisation is None else f"{each.utilisation:.1%}",
        f"{each.preemptions:,}",
        f"{kept:,} of {each.promises:,}" if each.promises else "",
    ]


def _wait(seconds: int | None) -> str:
    if seconds is None:
        return ""
    unit, size = ("h", 3600) if seconds >= 3600 else ("m", 60)
    return f"{seconds / size:,.1f}{unit}" if seconds >= 60 else f"{seconds}s"


def _warn(warning: str) -> None:
    print(f"warning: {printable(warning)}", file=sys.stderr)
