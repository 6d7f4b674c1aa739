"""Draws what was told against what happened."""

import statistics

import matplotlib

matplotlib.use("Agg")

from matplotlib import pyplot

from tests.bench.estimates.figures import scored

_BINS = 12
_TICKS = {60: "1m", 600: "10m", 3600: "1h", 6 * 3600: "6h", 86400: "1d", 7 * 86400: "7d"}


def draw(results, path):
    """One column for each queue. Each point is a twelfth of the Jobs, by the median told."""
    pyplot.rcParams |= {"svg.hashsalt": "estimates", "svg.fonttype": "none", "font.size": 9}
    figure, axes = pyplot.subplots(
        2,
        len(results),
        figsize=(4.2 * len(results), 5.6),
        height_ratios=(2, 1),
        sharex=True,
        sharey="row",
        squeeze=False,
        layout="constrained",
    )
    for (title, outcomes), top, bottom in zip(results.items(), *axes, strict=True):
        told = sorted((o for o in scored(outcomes) if o.p50), key=lambda o: o.p50)
        parts = [told[len(told) * n // _BINS : len(told) * (n + 1) // _BINS] for n in range(_BINS)]
        parts = [part for part in parts if len(part) > 1]
        x = [statistics.median(o.p50 for o in part) for part in parts]
        deciles = [statistics.quantiles([o.waited for o in part], n=10) for part in parts]
        low, middle, high = ([d[index] for d in deciles] for index in (0, 4, 8))
        top.fill_between(x, low, high, alpha=0.2, label="10th to 90th percentile")
        top.loglog(x, middle, "o-", label="median")
        top.loglog(x, x, "k:", label="as told")
        top.set(title=title, ylabel="actual wait")
        top.set_yticks(list(_TICKS), _TICKS.values())
        top.legend(loc="upper left", frameon=False)
        for label, field, aim in (("the 90% bound", "p90", 90), ("the median", "p50", 50)):
            held = [100 * statistics.mean(o.waited <= getattr(o, field) for o in p) for p in parts]
            bottom.semilogx(x, held, "o-", label=label)
            bottom.axhline(aim, color="k", linestyle=":")
        bottom.set(xlabel="median wait told at submission", ylabel="% started by", ylim=(0, 100))
        bottom.set_xticks(list(_TICKS), _TICKS.values())
        bottom.legend(loc="lower center", frameon=False, ncols=2)
        for plot in (top, bottom):
            plot.minorticks_off()
            plot.label_outer()
    figure.savefig(
        path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None
    )
