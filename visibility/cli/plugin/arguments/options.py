"""A parsed command line."""

from collections.abc import Sequence
from typing import Any


class Options:
    """The flags, as attributes. One that the command does not take keeps its default here."""

    command: str
    operands: list[str]
    connection: dict[str, Any]
    """The connection flags that were given, by their long names without the leading dashes."""

    all_namespaces = False
    selector = ""
    output = ""
    watch = False
    no_headers = False
    localqueue = ""
    clusterqueue = ""
    running = False
    timeout: float | None = None
    keep_waiting = False
    filename: Sequence[str] = ()
    validate = "strict"
    requests: Sequence[str] = ()
    container = ""
    pod_set = ""
    parallelism: str | None = None
    to_fit = False
    dry_run = False
    port = "0"
    no_open = False

    @property
    def structured(self) -> bool:
        return self.output in ("json", "yaml")

    @property
    def wide(self) -> bool:
        return self.output == "wide"
