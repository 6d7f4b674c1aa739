"""`kubectl queue`.

People run it many times a minute, and the shell runs it on every Tab, so it has to start fast:
it uses argparse and http.client, and imports a command only in order to run it.
"""

import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from visibility.cli.reporting import exit_after


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    exit_after(lambda: _run(arguments))


def _run(arguments: Sequence[str] | None) -> int:
    if is_whole_process := arguments is None:
        # What is imported lives to the end, so collecting it, now or on exit, only costs time.
        gc.disable()
    from visibility.cli.plugin.arguments.parser import parse

    options = parse(sys.argv[1:] if arguments is None else arguments)
    command = import_module(f"{__name__}.commands.{options.command}")
    if is_whole_process:
        gc.freeze()
        gc.enable()
    code: int = command.run(options)
    return code
