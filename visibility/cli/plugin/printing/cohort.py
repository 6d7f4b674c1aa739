"""Who borrows and who lends in one cohort, from the summaries of its ClusterQueues."""

from collections import defaultdict

from visibility.cli.plugin.printing.terminal import Line, Span
from visibility.model.document import Document
from visibility.model.quantity import format_amount, parse_quantity, to_amount

LOAN_HEADERS = ["FLAVOR", "RESOURCE", "MEMBER", "QUOTA", "USED", "BORROWED", "LENT"]
SHARE_HEADERS = ["MEMBER", "COHORT", "WEIGHT", "BORROWED", "SHARE"]
_FIGURES = ("nominal", "used", "borrowed", "lent")
_INFINITE = 2**63 - 1


def members(name: str, summaries: list[Document]) -> list[Document]:
    """The ClusterQueues beneath a cohort, and the cohorts down to them that have any figures."""
    found: dict[str, Document] = {}
    for summary in summaries:
        path = summary["cohortPath"]
        for cohort in summary.get("cohorts", ()):
            if (depth := path.index(cohort["name"])) >= path.index(name):
                parent = path[depth - 1] if depth else ""
                found[f"cohort/{cohort['name']}"] = cohort | {"parent": parent}
        found[summary["metadata"]["name"]] = summary | {"parent": path[-1]}
    return [member | {"member": called} for called, member in sorted(found.items())]


def loans(everyone: list[Document]) -> list[list[Span]]:
    """For each flavor and resource: a row for each member that has or uses any, and their total."""
    entries = defaultdict[tuple[str, str], list[tuple[str, list[int]]]](list)
    for member in everyone:
        for quota in member.get("quotas", ()):
            resource = quota["resource"]
            figures = [to_amount(resource, parse_quantity(quota.get(key, 0))) for key in _FIGURES]
            if any(figures):
                entries[quota["flavor"], resource].append((member["member"], figures))
    rows: list[list[Span]] = []
    for (flavor, resource), found in sorted(entries.items()):
        total = [sum(column) for column in zip(*(figures for _, figures in found), strict=True)]
        # A nested cohort borrows from the rest of its tree, or lends to it.
        if balance := total[2] - total[3]:
            found.append(("(outside)", [0, 0, max(0, -balance), max(0, balance)]))
            total[2] = total[3] = max(total[2:])
        for called, figures in (*found, ("(total)", total)):
            rows.append([flavor, resource, called, *(format_amount(resource, n) for n in figures)])
    return rows


def shares(everyone: list[Document]) -> list[list[Span]]:
    """Within each cohort, in the order in which they go."""
    rows: list[list[Span]] = []
    for member in _by_share(everyone):
        share = member["fairSharing"]
        figure = "infinite" if share["weightedShare"] == _INFINITE else str(share["weightedShare"])
        rows.append([member["member"], member["parent"], share["weight"], _borrowed(share), figure])
    return rows


def who_goes_first(name: str, everyone: list[Document]) -> list[Line]:
    siblings = [member for member in _by_share(everyone) if member["parent"] == name]
    if len({member["fairSharing"]["weightedShare"] for member in siblings}) < 2:
        return []
    most, least = (
        f"{each['member']} has borrowed {_borrowed(share)} at weight {share['weight']}"
        for each in (siblings[-1], siblings[0])
        for share in [each["fairSharing"]]
    )
    return [[f"{most}, and {least}, so {siblings[0]['member']} goes first."]]


def _by_share(everyone: list[Document]) -> list[Document]:
    sharing = (member for member in everyone if "fairSharing" in member)
    return sorted(sharing, key=lambda each: (each["parent"], each["fairSharing"]["weightedShare"]))


def _borrowed(share: Document) -> str:
    return f"{share['borrowed']} {share['dominantResource']}" if "borrowed" in share else "nothing"
