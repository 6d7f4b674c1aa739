"""The client for --local, which answers for our API itself and sends the rest to the cluster."""

import json
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, unquote

from apiservice import StatusError
from visibility.cli.plugin.kube.client import Client, Query
from visibility.cli.plugin.kube.errors import ApiError
from visibility.local.background import Background
from visibility.model.document import Document
from visibility.model.names import GROUP

_OURS = f"/apis/{GROUP}/"
# A log gets fewer lines than a terminal, where each replaces the last.
_SECONDS_BETWEEN_LINES = 3.0


class LocalClient(Client):
    def __init__(self, flags: Mapping[str, Any]) -> None:
        super().__init__(flags)
        self._reported_at = time.monotonic()
        try:
            self._replica = Background(flags, self._show_progress)
        finally:
            if sys.stderr.isatty():
                print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def watch(self, path: str, query: Query, version: str) -> Iterator[tuple[str, Document]]:
        if not path.startswith(_OURS):
            yield from super().watch(path, query, version)
            return
        params = {name: str(value) for name, value in query.items() if value}
        with _as_api_error():
            yield from self._replica.watch(unquote(path), params | {"resourceVersion": version})

    def _exchange(self, method: str, url: str, accept: str, body: bytes | None) -> Document:
        if not url.startswith(_OURS):
            return super()._exchange(method, url, accept, body)
        path, _, query = url.partition("?")
        with _as_api_error():
            return self._replica.call(method, unquote(path), dict(parse_qsl(query)), _object(body))

    def _show_progress(self, workloads: int) -> None:
        line = "Reading the cluster" + (f": {workloads:,} Workloads so far" if workloads else "...")
        if sys.stderr.isatty():
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - self._reported_at >= _SECONDS_BETWEEN_LINES:
            self._reported_at = time.monotonic()
            print(line, file=sys.stderr, flush=True)


def _object(body: bytes | None) -> Document:
    try:
        document = json.loads(body or b"{}")
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise ApiError(400, "the request is not a JSON object")
    return document


@contextmanager
def _as_api_error() -> Iterator[None]:
    try:
        yield
    except StatusError as error:
        raise ApiError(error.code, error.message) from None
