"""How both executables end: with an exit code and at most one line, never a traceback."""

import os
import sys
from collections.abc import Callable
from typing import NoReturn

from visibility.errors import VisibilityError

EXIT_FAILED = 1
EXIT_USAGE = 2
# What a shell reports for a program that SIGINT or SIGPIPE killed.
EXIT_INTERRUPTED = 128 + 2
EXIT_CLOSED_PIPE = 128 + 13


class UsageError(VisibilityError):
    """The command line is wrong."""


def printable(text: str) -> str:
    """Spells out whatever a terminal would act on instead of showing, newlines included."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def exit_after(command: Callable[[], int]) -> NoReturn:
    """Runs a command that returns its exit code. Only a bug of ours ends in a traceback."""
    try:
        try:
            code = command()
        finally:
            sys.stdout.flush()
    except VisibilityError as error:
        _fail(str(error), EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILED)
    except KeyboardInterrupt:
        _fail("interrupted", EXIT_INTERRUPTED)
    except BrokenPipeError:
        # `| head` is no error worth a line. Python flushes once more on exit, so give it a sink.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(EXIT_CLOSED_PIPE)
    sys.exit(code)


def _fail(message: str, code: int) -> NoReturn:
    print(f"error: {printable(message)}", file=sys.stderr)
    sys.exit(code)
