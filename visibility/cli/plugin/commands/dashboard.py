"""`kubectl queue dashboard`."""

import contextlib
import os
import sys
import threading
import webbrowser
from urllib.parse import quote

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.kube.client import Client
from visibility.cli.plugin.kube.connect import connect
from visibility.cli.plugin.kube.errors import ApiError
from visibility.cli.plugin.printing.terminal import note, show
from visibility.cli.plugin.reading.relay import Relay
from visibility.cli.plugin.reading.routes import require
from visibility.cli.plugin.reading.targets import WORKLOAD, targets_of
from visibility.cli.reporting import UsageError
from visibility.dashboard.server import Dashboard


def run(options: Options) -> int:
    port = _port(options.port)
    if len(targets := targets_of(options) if options.operands else []) > 1:
        raise UsageError("name at most one Job")
    client = connect(options)
    _check(client)

    page = f"#/namespaces/{quote(client.namespace, safe='', errors='replace')}"
    if targets:
        kind = "workloads" if targets[0].kind == WORKLOAD else "jobs"
        page += f"/{kind}/{quote(targets[0].name, safe='', errors='replace')}"
    elif "namespace" not in options.connection:
        page = ""

    with Dashboard(Relay(client), port) as dashboard, contextlib.suppress(KeyboardInterrupt):
        show([[dashboard.url + page]])
        note("That address shows the queues with your rights, so keep it private. Ctrl-C ends it.")
        if not options.no_open and _has_browser():
            # With $BROWSER set, opening returns only when the browser ends.
            link = dashboard.one_time_url + page
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
        dashboard.serve_forever()
    return 0


def _check(client: Client) -> None:
    """Fails early on a wrong kubeconfig. An outage is for the page to sit out."""
    try:
        require(client.fork(patient=False), "queuepositions")
    except ApiError as error:
        if not error.busy:
            raise


def _port(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) <= 5 and int(text) <= 65535):
        raise UsageError(f"--port {text!r} is not a number from 0 to 65535")
    return int(text)


def _has_browser() -> bool:
    """Whether there is a display. Without one, a text browser would cover the printed address."""
    signs = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, signs))
