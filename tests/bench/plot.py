"""The picture in docs/performance.md."""

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, StrMethodFormatter

from tests.bench.reads import FIRST_PAGE, POSITION

LABELS = {
    "Kueue": ("Kueue, limit=10", "#d1495b"),
    POSITION: ("one QueuePosition", "#66a182"),
    FIRST_PAGE: ("limit=10", "#00629b"),
    "no-op": ("no-op backend", "#8d96a3"),
}


def against_size(samples, rows, path):
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    panels = {"Median latency (ms)": samples.latency, "Server CPU per request (ms)": samples.cpu}
    for axes, (title, figure_of) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for name, sizes in rows:
            if all(values := [figure_of(name, size) for size in sizes]):
                axes.loglog(sizes, values, "o-", label=LABELS[name][0], color=LABELS[name][1])
        axes.set(title=title, xlabel="pending Workloads", ylim=(0.05, 300))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        for axis, spelling in ((axes.xaxis, "{x:,.0f}"), (axes.yaxis, "{x:g}")):
            axis.set_major_formatter(StrMethodFormatter(spelling))
            axis.set_minor_locator(NullLocator())
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside right upper", frameon=False
    )
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bench"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
