"""Many Jobs as one thing: how many are in which state, and when they start and end."""

import time
from collections import defaultdict

from visibility.cli.plugin.printing.output import Table
from visibility.cli.plugin.printing.position import doubts, status, tone
from visibility.cli.plugin.printing.terminal import Line, Span, Style, Styled
from visibility.cli.plugin.printing.words import counted, duration, ordinal, sentence
from visibility.cli.plugin.reading.targets import field_of, name_of
from visibility.cli.plugin.reading.unqueued import has_ended
from visibility.model.document import Document
from visibility.model.estimate_text import in_words
from visibility.model.times import parse_time

_LONGEST_MESSAGE = 110


def summary(items: list[Document]) -> list[Line]:
    """`items` are in the order of their queues."""
    groups = defaultdict[tuple[str, str], list[Document]](list)
    for item in items:
        groups[_state(item), "" if has_ended(item) else item.get("reason", "")].append(item)
    states = defaultdict[str, int](int)
    rows: list[list[Span]] = []
    for (state, reason), members in sorted(groups.items(), key=lambda each: -len(each[1])):
        states[state] += len(members)
        first = members[0]
        message = (
            sentence(first["message"]) if first.get("message") and state != "succeeded" else ""
        )
        if len(message) > _LONGEST_MESSAGE:
            message = message[: _LONGEST_MESSAGE - 3] + "..."
        example = name_of(first) + (f": {message}" if message else "")
        rows.append([f"{len(members):,}", Styled(state, tone(first)), reason, f"such as {example}"])
    noun = "Job" if all(field_of(each, "owner.kind") == "Job" for each in items) else "workload"
    counts = ", ".join(f"{count:,} {state}" for state, count in states.items())
    unfinished = [item for item in items if not has_ended(item)]
    return [
        [Styled(counted(len(items), noun), Style.BOLD), f": {counts}."],
        *Table(indent="  ").lines(rows),
        *_places(unfinished),
        *_times(unfinished),
        *doubts(items),
    ]


def _state(item: Document) -> str:
    if has_ended(item) or item["phase"] == "Admitted":
        return "not running" if item.get("reason") and not has_ended(item) else status(item).lower()
    state = item.get("state", item["phase"])
    return "awaiting checks" if state == "AwaitingChecks" else str(state).lower()


def _places(items: list[Document]) -> list[Line]:
    queues = defaultdict[str, list[Document]](list)
    for item in items:
        if "positionInClusterQueue" in item:
            queues[item["clusterQueueName"]].append(item)
    lines: list[Line] = []
    for name, members in queues.items():
        places = [each["positionInClusterQueue"] for each in members]
        last = ordinal(max(places), members[0]["pendingInClusterQueue"])
        where = f"{ordinal(min(places))} to {last}" if places[1:] else last
        lines.append([f"In ClusterQueue {name}: {where}."])
    return lines


def _times(items: list[Document]) -> list[Line]:
    now, waiting = time.time(), [item for item in items if item["phase"] == "Waiting"]
    timed = [item["estimate"] for item in waiting if "p50StartTime" in item.get("estimate", ())]
    timed.sort(key=lambda estimate: estimate["p50StartTime"])
    lines: list[Line] = []
    if timed:
        lines.append(["The first should start ", Styled(in_words(timed[0], now), Style.BOLD), "."])
    if timed[1:]:
        lines.append(["The last should start ", Styled(in_words(timed[-1], now), Style.BOLD), "."])
    if untimed := len(waiting) - len(timed):
        lines.append([f"No start time can be given for {untimed:,} of those that wait."])
    if ends := [parse_time(each["expectedEndTime"]) for each in items if "expectedEndTime" in each]:
        who = "All" if len(ends) == len(items) else f"The {len(ends):,} with a time"
        left = Styled(f"in about {duration(max(max(ends) - now, 1))}", Style.BOLD)
        lines.append([f"{who} should have ended ", left, ", if each runs as long as is usual."])
    return lines
