"""Runs a Typer application, so that it ends as reporting.py prescribes."""

import sys
from collections.abc import Sequence
from typing import NoReturn

import typer

from visibility.cli.reporting import UsageError, exit_after


def option(metavar: str, text: str) -> object:
    return typer.Option(metavar=metavar, help=text, show_default=False)


def run(app: typer.Typer, program: str, arguments: Sequence[str] | None = None) -> NoReturn:
    """Runs the command line and exits."""
    exit_after(lambda: _invoke(app, program, sys.argv[1:] if arguments is None else arguments))


def _invoke(app: typer.Typer, program: str, arguments: Sequence[str]) -> int:
    # Not app(): it would catch Ctrl-C and a closed pipe itself, and frame errors in a box.
    command = typer.main.get_command(app)
    try:
        with command.make_context(program, list(arguments) or ["--help"]) as ctx:
            command.invoke(ctx)
    except typer.Exit as stop:
        return stop.exit_code
    except typer.Abort:
        raise KeyboardInterrupt from None
    except typer.TyperException as error:
        problem = " ".join(error.format_message().split()).rstrip(".")
        where = getattr(getattr(error, "ctx", None), "command_path", program)
        raise UsageError(f"{problem} (see '{where} --help')") from None
    return 0
