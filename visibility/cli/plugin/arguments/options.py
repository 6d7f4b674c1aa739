"""A parsed command line."""

from collections.abc import Sequence
from typing import Any


class Options:
    """The flags, as attributes. One that the command does not take keeps its default here."""

    command: str
    operands: list[str]
    connection: dict[str, Any]
    """The connection flags that were given, by their long names without the leading dashes."""

    local = False
    all_namespaces = False
    selector = ""
    mine = False
    submitter: str | None = None
    output = ""
    watch = False
    no_headers = False
    localqueue = ""
    clusterqueue = ""
    running = False
    timeout: float | None = None
    for_ = "admitted"
    since = ""
    until = ""
    by = "queue"
    limit: str | None = None
    keep_waiting = False
    filename: Sequence[str] = ()
    validate = ""
    requests: Sequence[str] = ()
    container = ""
    pod_set = ""
    parallelism: str | None = None
    to_fit = False
    dry_run = False
    port = "0"
    no_open = False

    @property
    def selects(self) -> bool:
        """Whether flags choose the Jobs, in place of names."""
        return bool(self.selector or self.mine or self.submitter)

    @property
    def structured(self) -> bool:
        return self.output in ("json", "yaml")

    @property
    def wide(self) -> bool:
        return self.output == "wide"
