"""Why a Workload waits, for `why` and `preview`."""

from visibility.cli.plugin.printing.output import Table
from visibility.cli.plugin.printing.placement import on_the_nodes
from visibility.cli.plugin.printing.position import doubts, tone
from visibility.cli.plugin.printing.terminal import Line, Style, Styled
from visibility.cli.plugin.printing.timeline import victims
from visibility.cli.plugin.printing.words import amounts, counted, sentence
from visibility.model.document import Document

_OF_NODES = ("WaitingForNodes", "TopologyPlacementFailed")


def explain(item: Document, *, wide: bool) -> list[Line]:
    """The lines on why it waits. `wide` spells out every blocker and all the work ahead."""
    lines: list[Line] = []
    message, blockers = item.get("message", ""), item.get("blockers", [])
    if message:
        lines.append([Styled(sentence(message), tone(item))])
    by_flavor = [blocker for blocker in blockers if blocker.get("flavor")]
    # Whoever asks for one kind of node need not hear of all the others.
    excluded = {blocker["flavor"] for blocker in by_flavor if blocker.get("nodeLabel")}
    if not wide and item.get("reason") != "NoMatchingFlavor":
        by_flavor = [blocker for blocker in by_flavor if blocker["flavor"] not in excluded]
    # A brief line makes sense only under a sentence that says what is asked for.
    named = {b.get("resource") for b in by_flavor if b.get("resource", "") in message}
    brief = [b for b in by_flavor if not wide and (not b.get("limit") or b["resource"] in named)]
    rows = [[b["flavor"], _brief(b, by_flavor) if b in brief else b["message"]] for b in by_flavor]
    if len(rows) == 1 and by_flavor[0]["reason"] == item.get("reason") in _OF_NODES:
        rows = []
    lines += Table(indent="  ").lines(rows)
    lines += [
        [f"Also: {blocker['message'].rstrip('.')}."]
        for blocker in blockers
        if not blocker.get("flavor") and not _is_mentioned(blocker, item)
    ]
    for limit in item.get("limits", ()):
        if remedy := limit.get("remedy"):
            covered = f"Jobs with {limit['selector']}" if "selector" in limit else "every Job"
            lines.append([f"The limit covers {covered}. {remedy}"])
    lines += on_the_nodes(item, wide=wide)
    if wide and item.get("requests"):
        lines.append([f"It asks for {amounts(item['requests'])}."])
    if item.get("ahead", {}).get("count") and not item.get("needsChange"):
        scarce = set() if wide else {blocker.get("resource") for blocker in blockers}
        lines.append([_ahead(item["ahead"], scarce)])
    if reserved := item.get("backfill", {}).get("message"):
        lines.append([reserved])
    if item.get("passedBy") and not any(blocker["reason"] == "Starved" for blocker in blockers):
        lines.append([f"It was passed by {counted(item['passedBy'], 'later workload')}."])
    if (share := item.get("fairSharing", {}).get("message")) and not item.get("needsChange"):
        lines.append([share])
    lines += victims(item, item.get("metadata", {}).get("namespace", ""), "preempts")
    if preemption := item.get("preemption"):
        lines.append([preemption["message"]])
    lines += [[Styled(sentence(s["message"]), Style.GOOD)] for s in item.get("suggestions", ())]
    return lines + doubts([item])


def _is_mentioned(blocker: Document, item: Document) -> bool:
    """Whether the item's message covers a blocker: always the first, and maybe others."""
    said = blocker["message"].rstrip(".").lower() in item.get("message", "").lower()
    return said or (blocker is item["blockers"][0] and "message" in item)


def _brief(blocker: Document, all_: list[Document]) -> str:
    """Leaves out the flavor, and whatever else would be the same on every line."""
    text: str = blocker["message"]
    if blocker["reason"] in _OF_NODES:
        text = text.removeprefix(f"on flavor {blocker['flavor']}, ")
    elif blocker.get("taint"):
        text = f"taint {blocker['taint']} is not tolerated"
    elif blocker.get("nodeLabel"):
        text = f"node label {blocker['nodeLabel']} is ruled out by its selector or affinity"
    elif blocker.get("resource") and blocker.get("limit"):
        text = _shortage(blocker)
        if len({other["resource"] for other in all_ if "resource" in other}) > 1:
            text = f"{blocker['resource']}: {text}"
    if len({other["podSet"] for other in all_ if "podSet" in other}) > 1 and "podSet" in blocker:
        text += f", for pod set {blocker['podSet']}"
    return text


def _shortage(blocker: Document) -> str:
    if blocker["reason"] == "ExceedsMaxQuota":
        return f"at most {blocker['limit']} can ever be had"
    remarks = [
        f"{blocker[key]} {wording}"
        for key, wording in (("lent", "lent to other queues"), ("borrowed", "borrowed already"))
        if blocker.get(key, "0") != "0"
    ]
    remark = f" ({', '.join(remarks)})" if remarks else ""
    return f"{blocker.get('free', '0')} of {blocker['limit']} free{remark}"


def _ahead(work: Document, scarce: set[str | None]) -> str:
    requests = work.get("requests", {})
    relevant = {resource: amount for resource, amount in requests.items() if resource in scarce}
    asking = f" asking for {amounts(relevant or requests)}" if requests else ""
    return f"Ahead of it: {counted(work['count'], 'workload')}{asking}."
