"""`kubectl queue top`."""

import time

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.kube.client import path
from visibility.cli.plugin.kube.connect import connect
from visibility.cli.plugin.kube.errors import DeniedError, ignoring, is_transient
from visibility.cli.plugin.printing.output import as_list, dump
from visibility.cli.plugin.printing.overview import Overview
from visibility.cli.plugin.printing.position import doubts
from visibility.cli.plugin.printing.terminal import Line, Live, Style, Styled, is_live, note, show
from visibility.cli.plugin.printing.words import sentence
from visibility.cli.plugin.reading.routes import API_VERSION, OURS, needing
from visibility.cli.plugin.reading.scopes import require_existing
from visibility.cli.plugin.reading.targets import Scope
from visibility.cli.reporting import UsageError
from visibility.errors import VisibilityError
from visibility.model.document import Document
from visibility.model.names import POLICY_GROUP

_CLUSTER, _LOCAL, _COHORT = "ClusterQueue", "LocalQueue", "cohort"
_KINDS = {
    "cq": _CLUSTER,
    "clusterqueue": _CLUSTER,
    "lq": _LOCAL,
    "localqueue": _LOCAL,
    _COHORT: _COHORT,
}
_MEMBERS_SHOWN = 10
_REFRESH_SECONDS = 2.0


def run(options: Options) -> int:
    top = _Top(options)
    summaries = top.read()
    if not (summaries or top.limits or top.without_queue or options.structured):
        note(f"There are no {top.kind}s{top.place}.")
    if options.watch:
        _watch(top, summaries, options)
    elif options.structured:
        dump(top.document(summaries), options.output)
    else:
        show(top.lines(summaries))
    return 0


def _watch(top: "_Top", summaries: list[Document], options: Options) -> None:
    """Prints the summaries as they change. They cannot be watched, so it polls."""
    live = Live() if is_live() and not options.structured else None
    shown, lines, trouble = None, top.lines(summaries), ""
    rest_shown = None
    while True:
        if live:
            warning = [[Styled(f"Out of date, still trying: {trouble}", Style.BAD)]]
            live.draw(warning + lines if trouble else lines)
        elif summaries != shown and options.structured:
            dump(top.document(summaries), options.output, in_stream=True)
        elif (summaries, (top.limits, top.without_queue)) != (shown, rest_shown):
            show(lines if shown is None else [[], *lines])
        shown, rest_shown = summaries, (top.limits, top.without_queue)
        time.sleep(_REFRESH_SECONDS)
        try:
            summaries = top.read()
            lines, trouble = top.lines(summaries), ""
        except VisibilityError as error:
            if not is_transient(error):
                raise
            if not (live or trouble):
                note(f"warning: {error} (still trying)")
            trouble = str(error)


class _Top:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.kind, self._name = _subject(options)
        self._cohort = ""
        if self.kind == _COHORT:
            self.kind, self._cohort, self._name = _CLUSTER, self._name, ""
        self._client = connect(options)
        self.limits: list[Document] = []
        self.without_queue: Document = {}

    @property
    def place(self) -> str:
        return f" in namespace {self._namespace}" if self._namespace else ""

    @property
    def _namespace(self) -> str:
        is_wide = self.kind == _CLUSTER or self._options.all_namespaces
        return "" if is_wide else self._client.namespace

    def read(self) -> list[Document]:
        """Unless told which kind, shows ClusterQueues to whoever may see them."""
        undecided, self.kind = not self.kind, self.kind or _CLUSTER
        try:
            summaries = self._summaries()
        except DeniedError:
            if not undecided:
                raise
            summaries = []
        if self._cohort:
            if members := [
                each for each in summaries if self._cohort in each.get("cohortPath", ())
            ]:
                return members
            raise VisibilityError(f'there is no cohort "{self._cohort}" with a ClusterQueue in it')
        if undecided and not summaries:
            self.kind = _LOCAL
            summaries = self._summaries()
        if not summaries:
            require_existing(self._client, Scope(self._namespace))
        if self._name and not summaries:
            raise VisibilityError(f'there is no {self.kind} "{self._name}"{self.place}')
        self.limits = [] if self._name or self._options.structured else self._limits()
        return summaries

    def _limits(self) -> list[Document]:
        """The concurrency limits, if any can be read: they are no reason to withhold the queues."""
        plural = "concurrencylimits" if self.kind == _LOCAL else "clusterconcurrencylimits"
        route = path(f"/apis/{POLICY_GROUP}/v1", self._namespace, plural)
        with ignoring(403, 404):
            return self._client.collect(route, {"labelSelector": self._options.selector})[0]
        return []

    def document(self, summaries: list[Document]) -> Document:
        return summaries[0] if self._name else as_list(summaries)

    def lines(self, summaries: list[Document]) -> list[Line]:
        if self._options.structured:
            return []
        view = Overview(self._options, local=self.kind == _LOCAL)
        queues = view.queues(summaries, self.without_queue)
        sections = [queues, view.quotas(summaries), view.limits(self.limits)]
        if self._cohort:
            sections[1:] = view.cohort(self._cohort, summaries)
        if self._name:
            if share := summaries[0].get("fairSharing", {}).get("message"):
                sections.append([[share]])
            if problem := summaries[0].get("message"):
                sections.insert(1, [[Styled(sentence(problem), Style.BAD)]])
            sections.append(view.holders(self._members("admittedworkloads", {})))
            sections.append(view.waiting(self._members("pendingworkloads", {"detail": "true"})))
        sections.append(doubts(summaries))
        return [line for section in sections if section for line in ([], *section)][1:]

    def _summaries(self) -> list[Document]:
        resource = f"{self.kind.lower()}summaries"
        route = path(OURS, self._namespace, resource, *filter(None, [self._name]))
        with ignoring(404), needing(self._client, resource):
            if self._name:
                return [self._client.get(route)]
            first, items = self._client.pages(route, {"labelSelector": self._options.selector})
            self.without_queue = {} if self._cohort else first.get("withoutQueue", {})
            return [{"apiVersion": API_VERSION, "kind": f"{self.kind}Summary"} | i for i in items]
        return []

    def _members(self, subresource: str, query: dict[str, str]) -> Document:
        route = path(OURS, self._namespace, f"{self.kind.lower()}s", self._name, subresource)
        # A LocalQueue that is stopped has no pendingworkloads.
        return self._client.find(route, {"limit": _MEMBERS_SHOWN, **query}) or {"items": []}


def _subject(options: Options) -> tuple[str, str]:
    """The kind and the name, of which either may be open."""
    words = "/".join(options.operands).split("/") if options.operands else []
    kind = _KINDS.get(words[0].lower().partition(".")[0].removesuffix("s"), "") if words else ""
    if kind == _COHORT and not words[1:]:
        # Alone, it may be the name of a queue.
        kind = ""
    names = words[1:] if kind else words
    if len(names) > 1 or {"", ".", ".."} & set(names):
        raise UsageError("give one queue, as NAME, localqueue/NAME or clusterqueue/NAME")
    if options.all_namespaces and (names or kind == _CLUSTER):
        raise UsageError("--all-namespaces is for a list of LocalQueues")
    if names and options.selector:
        raise UsageError("give a name or --selector, not both")
    if not kind and (options.all_namespaces or "namespace" in options.connection):
        kind = _LOCAL
    return kind, "".join(names)
