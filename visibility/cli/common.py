"""What the subcommands of `visibility` share."""

import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from visibility.cli.reporting import UsageError, exit_after, printable

__all__ = ["ContextOption", "KubeconfigOption", "pass_down", "printable", "run"]

KubeconfigOption = Annotated[
    str | None,
    typer.Option(
        "--kubeconfig",
        metavar="FILE",
        help="The kubeconfig to use. Default: $KUBECONFIG, then ~/.kube/config.",
        show_default=False,
    ),
]
ContextOption = Annotated[
    str | None,
    typer.Option(
        "--context", metavar="NAME", help="The kubeconfig context to use.", show_default=False
    ),
]


def pass_down(ctx: typer.Context, **options: object) -> None:
    """Makes options given before the subcommand the defaults of its parameters of those names."""
    if ctx.invoked_subcommand:
        given = {name: value for name, value in options.items() if value is not None}
        ctx.default_map = {ctx.invoked_subcommand: given}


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
