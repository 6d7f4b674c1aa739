"""What a command is about: named objects, or whatever matches a selector."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from visibility.cli.plugin.arguments.grammar import PROGRAM
from visibility.cli.plugin.arguments.options import Options
from visibility.cli.reporting import UsageError
from visibility.model.document import Document

JOB, WORKLOAD = "job", "workload"

_ALIASES = {
    JOB: "jobs",
    WORKLOAD: "workloads wl kwl queueposition queuepositions qp",
    "cronjob": "cronjobs cj",
    "deployment": "deployments deploy",
    "leaderworkerset": "leaderworkersets lws",
    "pod": "pods po",
    "replicaset": "replicasets rs",
    "statefulset": "statefulsets sts",
}
_KINDS = {word: kind for kind, others in _ALIASES.items() for word in (kind, *others.split())}
# These may have several Workloads, or pods with their own, so no one position speaks for them.
PARENTS = ("leaderworkerset", "statefulset")


class Scope(NamedTuple):
    """Which QueuePositions to ask for."""

    namespace: str
    """Empty for all."""
    labels: str = ""
    fields: Mapping[str, str] = {}

    @property
    def query(self) -> dict[str, str]:
        escapes = str.maketrans({char: f"\\{char}" for char in "\\,="})
        terms = (f"{key}={value.translate(escapes)}" for key, value in self.fields.items() if value)
        return {"labelSelector": self.labels, "fieldSelector": ",".join(terms)}

    @property
    def place(self) -> str:
        return f"namespace {self.namespace}" if self.namespace else "any namespace"


class Target(NamedTuple):
    kind: str
    """In lower case; empty if only a name was given."""
    name: str

    def __str__(self) -> str:
        return f'{self.kind or "job or workload"} "{self.name}"'

    @property
    def fields(self) -> list[str]:
        """Where a QueuePosition may have the name, the likelier first."""
        by_kind = {"": ["owner.name", "metadata.name"], WORKLOAD: ["metadata.name"]}
        return by_kind.get(self.kind, ["owner.name"])

    def pick(self, items: Iterable[Document], field: str) -> list[Document]:
        """The target in each namespace. A Job made again may briefly have its old position too."""
        found = [item for item in items if field_of(item, field) == self.name]
        if field == "owner.name":
            found = [item for item in found if target_for(item).kind != WORKLOAD]
        if self.kind not in ("", WORKLOAD):
            kinds = (self.kind, self.kind.removesuffix("s"))
            found = [item for item in found if item["owner"]["kind"].lower() in kinds]
        found.sort(key=lambda i: (_is_job(i), i["metadata"].get("creationTimestamp") or ""))
        return list({item["metadata"]["namespace"]: item for item in found}.values())


def targets_of(options: Options) -> list[Target]:
    words = options.operands
    if words and options.selects:
        flag = "--selector" if options.selector else "--mine" if options.mine else "--submitter"
        raise UsageError(f"give names or {flag}, not both")
    if not (words or options.selects):
        raise UsageError(
            f"name a Job, as in '{PROGRAM} {options.command} job/NAME', or give --selector"
        )
    if len(words) > 1 and _kind(words[0]) in (JOB, WORKLOAD) and "/" not in "".join(words):
        words = [f"{words[0]}/{name}" for name in words[1:]]
    return list(dict.fromkeys(map(_parse, words)))


def field_of(item: Document, field: str) -> str:
    parent, _, key = field.rpartition(".")
    return str(((item.get(parent) or {}) if parent else item).get(key, ""))


def key_of(item: Document) -> tuple[str, str]:
    return item["metadata"]["namespace"], item["metadata"]["name"]


def owner_of(metadata: Document) -> Document | None:
    owners = metadata.get("ownerReferences")
    return {"kind": owners[0]["kind"], "name": owners[0]["name"]} if owners else None


def target_for(item: Document) -> Target:
    if (owner := item.get("owner")) and (
        owner["kind"] != "LeaderWorkerSet" or "uid" not in item["metadata"]
    ):
        return Target(owner["kind"].lower(), owner["name"])
    return Target(WORKLOAD, item["metadata"]["name"])


def name_of(item: Document) -> str:
    """What to call it, in a form that can be pasted as a target."""
    kind, name = target_for(item)
    return name if kind == JOB else f"{kind}/{name}"


def resource_name(item: Document) -> str:
    """KIND/NAME, which kubectl takes too."""
    return "/".join(target_for(item))


def _parse(word: str) -> Target:
    kind, slash, name = word.rpartition("/")
    if name in ("", ".", "..") or "/" in kind or (slash and not kind):
        raise UsageError(f"{word!r} is not NAME, job/NAME or another KIND/NAME")
    return Target(_kind(kind), name)


def _kind(word: str) -> str:
    """The kind that a word names. `kubectl create -o name` prints job.batch/NAME."""
    short = word.lower().partition(".")[0]
    return _KINDS.get(short, short)


def _is_job(item: Document) -> bool:
    return field_of(item, "owner.kind") == "Job"
