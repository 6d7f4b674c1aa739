"""What both executables share. Its imports stay light, since every command pays for them."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from visibility.errors import VisibilityError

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

# What a shell reports for a program that these signals killed.
EXIT_INTERRUPTED = 128 + signal.SIGINT
EXIT_CLOSED_PIPE = 128 + 13


def pass_down(ctx: typer.Context, **options: object) -> None:
    """Makes options given before the subcommand the defaults of its parameters of those names."""
    if ctx.invoked_subcommand:
        given = {name: value for name, value in options.items() if value is not None}
        ctx.default_map = {ctx.invoked_subcommand: given}


def printable(text: str) -> str:
    """Spells out whatever a terminal would act on instead of showing, newlines included."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def run(app: typer.Typer, program: str, arguments: Sequence[str] | None = None) -> NoReturn:
    """Runs the command line and exits. Only a bug of ours ends in a traceback."""
    try:
        try:
            _invoke(app, program, sys.argv[1:] if arguments is None else arguments)
        finally:
            sys.stdout.flush()
    except typer.Exit as stop:
        sys.exit(stop.exit_code)
    except typer.TyperException as error:
        problem = " ".join(error.format_message().split()).rstrip(".")
        where = getattr(getattr(error, "ctx", None), "command_path", program)
        _fail(f"{problem} (see '{where} --help')", error.exit_code)
    except VisibilityError as error:
        _fail(str(error), 1)
    except (KeyboardInterrupt, typer.Abort):
        _fail("interrupted", EXIT_INTERRUPTED)
    except BrokenPipeError:
        # `| head` is no error worth a line. Python flushes once more on exit, so give it a sink.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(EXIT_CLOSED_PIPE)
    sys.exit(0)


def _invoke(app: typer.Typer, program: str, arguments: Sequence[str]) -> None:
    # Not app(): it would catch Ctrl-C and a closed pipe itself, and frame errors in a box.
    command = typer.main.get_command(app)
    with command.make_context(program, list(arguments) or ["--help"]) as ctx:
        command.invoke(ctx)


def _fail(message: str, code: int) -> NoReturn:
    print(f"error: {printable(message)}", file=sys.stderr)
    sys.exit(code)
