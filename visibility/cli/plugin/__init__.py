"""`kubectl queue`.

People run it many times a minute, and the shell runs it on every Tab, so it has to start fast:
it uses argparse and http.client, and imports a command only in order to run it.
"""

import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from visibility.cli.reporting import exit_after


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    exit_after(lambda: _run(sys.argv[1:] if arguments is None else arguments))


def _run(arguments: Sequence[str]) -> int:
    from visibility.cli.plugin.parser import parse

    options = parse(arguments)
    code: int = import_module(f"{__name__}.commands.{options.command}").run(options)
    return code
