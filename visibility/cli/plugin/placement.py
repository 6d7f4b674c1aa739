"""Whether a Workload's pods fit on the nodes, for `why` and `preview`."""

from visibility.cli.plugin.terminal import Line, Style, Styled
from visibility.cli.plugin.words import joined
from visibility.model.document import Document

_TONES = {"Fits": Style.GOOD, "NeedsScaleUp": Style.WAITING, "DoesNotFit": Style.BAD}
_FEW_DOMAINS = 6


def does_not_fit(item: Document) -> bool:
    return bool(item.get("placement", {}).get("result") == "DoesNotFit")


def on_the_nodes(item: Document, *, wide: bool) -> list[Line]:
    """Unless `wide`, pods that fit are not worth a line."""
    if not (placement := item.get("placement")):
        return []
    lines: list[Line] = []
    text = placement["message"][:1].lower() + placement["message"][1:]
    caveats = placement.get("notModelled") or placement.get("malformed")
    told = text.rstrip(".").lower() in item.get("message", "").lower()
    if not told and (wide or caveats or placement["result"] != "Fits"):
        tone = _TONES.get(placement["result"], Style.WAITING)
        lines.append(["On the nodes as they are now, ", Styled(text, tone)])
    for pod_set in placement.get("podSets", ()) if wide or does_not_fit(item) else ():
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
