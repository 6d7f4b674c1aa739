"""Whether a Workload's pods fit on the nodes, for `why` and `preview`."""

from visibility.cli.plugin.printing.terminal import Line, Style, Styled
from visibility.cli.plugin.printing.words import joined
from visibility.model.document import Document

_TONES = {"Fits": Style.GOOD, "NeedsScaleUp": Style.WAITING, "DoesNotFit": Style.BAD}
_PROBLEMS = {
    "NeedsScaleUp": "some of its pods would wait for new nodes",
    "DoesNotFit": "not all its pods would start",
}
_FEW_DOMAINS = 6


def placement_problem(item: Document) -> str:
    """What keeps its pods from starting as soon as it is admitted; empty if nothing does."""
    return _PROBLEMS.get(item.get("placement", {}).get("result"), "")


def on_the_nodes(item: Document, *, wide: bool) -> list[Line]:
    """The lines on its placement. Unless `wide`, pods that fit are not worth one."""
    if not (placement := item.get("placement")):
        return []
    lines: list[Line] = []
    text = placement["message"][:1].lower() + placement["message"][1:]
    caveats = placement.get("notModelled") or placement.get("malformed")
    mentioned = any(text.rstrip(".") in blocker["message"] for blocker in item.get("blockers", ()))
    if not mentioned and (wide or caveats or placement["result"] != "Fits"):
        tone = _TONES.get(placement["result"], Style.WAITING)
        lines.append(["On the nodes as they are now, ", Styled(text, tone)])
    for pod_set in placement.get("podSets", ()) if wide or placement_problem(item) else ():
        for spread in pod_set.get("spread", ()):
            if spread.get("domains") and (wide or spread["totalDomains"] <= _FEW_DOMAINS):
                lines.append([f"  Pods by {spread['topologyKey']}: {_counts(spread)}"])
    if ignored := placement.get("notModelled"):
        lines.append([f"Not taken into account: {joined(ignored)}."])
    lines += [
        [Styled(f"Left out as malformed: {problem}", Style.WAITING)]
        for problem in placement.get("malformed", ())
    ]
    return lines


def _counts(spread: Document) -> str:
    counts = ", ".join(f"{domain['name']} {domain['pods']}" for domain in spread["domains"])
    others = spread["totalDomains"] - len(spread["domains"])
    return f"{counts} and {others} more" if others else counts
