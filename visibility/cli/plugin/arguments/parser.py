"""Reads a command line as kubectl does: any flag may come before or after the subcommand."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

from visibility.cli.plugin.arguments.grammar import COMMANDS, CONNECTION, PROGRAM, Flag
from visibility.cli.plugin.arguments.options import Options
from visibility.cli.reporting import UsageError

FLAGS = {
    name: flag
    for flags in (CONNECTION, *(command.flags for command in COMMANDS.values()))
    for flag in flags
    for name in flag.names
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see '{self.prog} --help')")


def parse(arguments: Sequence[str]) -> Options:
    words = list(_plain_switches(arguments))
    name = _take_command(words)
    command = COMMANDS[name]
    examples = "".join(f"\n  {PROGRAM} {name} {example}".rstrip() for example in command.examples)
    parser = _Parser(
        prog=f"{PROGRAM} {name}",
        usage=" ".join(filter(None, ("%(prog)s", command.operands, "[flags]"))),
        description="\n\n".join(filter(None, (command.summary, command.notes)))
        + f"\n\nexamples:{examples}",
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, max_help_position=34),
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
        add_help=False,
    )
    parser.add_argument("operands", nargs="*", default=[], help=argparse.SUPPRESS)
    own = parser.add_argument_group("flags")
    _add(own, command.flags)
    own.add_argument("-h", "--help", action="help", help="Show this help.")
    _add(parser.add_argument_group("connection flags, as in kubectl"), CONNECTION)

    if "--local" in words and not any(flag.attribute == "local" for flag in command.flags):
        parser.error(f"{name} has no --local, which only reads what is queued now")
    given = vars(parser.parse_intermixed_args(words))
    if given["operands"] and not command.operands:
        hint = "; name a file with -f" if name in ("preview", "whatif") else ""
        parser.error(f"{name} takes only flags, not {given['operands'][0]!r}{hint}")
    options = Options()
    options.command = name
    options.connection = {
        flag.names[-1][2:]: given.pop(flag.attribute)
        for flag in CONNECTION
        if flag.attribute in given
    }
    vars(options).update(given)
    return options


def operand_indexes(words: Sequence[str]) -> Iterator[int]:
    """Where the words are that are neither flags nor their values."""
    is_value = False
    for index, word in enumerate(words):
        if not is_value and not word.startswith("-"):
            yield index
        is_value = not is_value and word in FLAGS and bool(FLAGS[word].value)


def _take_command(words: list[str]) -> str:
    index = next(operand_indexes(words), None)
    if index is not None and words[index] == "help":
        words[index] = "--help"
        return _take_command(words)
    if index is None:
        unknown = [w for w in words if w.startswith("--") and w.partition("=")[0] not in FLAGS]
        if set(unknown) - {"--help", "--version"}:
            raise UsageError(f"unknown flag {unknown[0]} (see '{PROGRAM} --help')")
        print(_version() if "--version" in unknown else _overview())
        raise SystemExit(0)
    if (name := words.pop(index)) not in COMMANDS:
        from difflib import get_close_matches

        near = "".join(f"; did you mean {n!r}?" for n in get_close_matches(name, COMMANDS, 1))
        raise UsageError(f"unknown command {name!r}{near} (see '{PROGRAM} --help')")
    return name


def _plain_switches(words: Iterable[str]) -> Iterator[str]:
    """Turns --watch=true into --watch and drops --watch=false, as kubectl takes both."""
    for word in words:
        name, _, value = word.partition("=")
        if name not in FLAGS or FLAGS[name].value or value.lower() not in ("true", "false"):
            yield word
        elif value.lower() == "true":
            yield name


def _add(group: "argparse._ArgumentGroup", flags: Iterable[Flag]) -> None:
    for flag in flags:
        how: dict[str, Any] = {"action": "store_true"}
        if flag.value:
            how = {
                "action": "append" if flag.repeats else "store",
                "metavar": flag.value,
                "choices": flag.choices or None,
                "type": _seconds if flag.value == "DURATION" else str,
            }
        group.add_argument(*flag.names, dest=flag.attribute, help=flag.help, **how)


def _seconds(text: str) -> float:
    from visibility.model.times import parse_duration

    try:
        return parse_duration(f"{text}s" if text.isdecimal() else text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 90s or 1h30m") from None


def _overview() -> str:
    commands = "".join(f"  {name:12}{command.summary}\n" for name, command in COMMANDS.items())
    return (
        f"usage: {PROGRAM} COMMAND [flags]\n\n"
        "Where is my Job in the queue, why is it waiting, and when does it start?\n\n"
        f"commands:\n{commands}\n"
        "Every command takes kubectl's connection flags, such as -n, --context and --as.\n"
        f"See '{PROGRAM} COMMAND --help' for the rest, and '{PROGRAM} --version'."
    )


def _version() -> str:
    from importlib.metadata import version

    from visibility.model.names import APP

    return f"kubectl-queue {version(APP)}"
