"""Shell completion, in the protocol that kubectl speaks to `kubectl_complete-queue`.

The arguments are the words so far, the last one unfinished. The answer is one candidate a line,
with its description after a tab, and then a directive.
"""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from visibility.cli.plugin.arguments.grammar import COMMANDS, CONNECTION, SHELLS, Flag
from visibility.cli.plugin.arguments.parser import FLAGS, operand_indexes
from visibility.cli.reporting import exit_after
from visibility.errors import VisibilityError

_FILES, _NO_FILES = ":0", ":4"
_TIMEOUT = 2.0

Candidates = dict[str, str]


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    exit_after(lambda: _answer(list(sys.argv[1:] if arguments is None else arguments) or [""]))


def _answer(words: list[str]) -> int:
    name, equals, value = words[-1].partition("=")
    *before, partial = [*words[:-1], name, value] if equals and name in FLAGS else words
    flag = FLAGS.get(before[-1]) if before else None
    if flag and flag.value == "FILE":
        print(_FILES)
        return 0
    try:
        candidates = _candidates(before, flag if flag and flag.value else None, partial)
    except VisibilityError:
        # A message would land in the middle of what is being typed.
        candidates = {}
    for word, description in candidates.items():
        if word.startswith(partial) and word.isprintable():
            print(f"{word}\t{description}" if description else word)
    print(_NO_FILES)
    return 0


def _candidates(before: list[str], flag: Flag | None, partial: str) -> Candidates:
    command, *operands = [before[index] for index in operand_indexes(before)] or [""]
    connection = _connection(before)
    if flag:
        return _plain(flag.choices or _values(flag.attribute, connection))
    if partial.startswith("-"):
        flags = (*(COMMANDS[command].flags if command in COMMANDS else ()), *CONNECTION)
        return {each.names[-1]: each.help for each in flags} | {"--help": "Show help."}
    if not command:
        return {name: each.summary for name, each in COMMANDS.items()}
    if command == "completion":
        return _plain(() if operands else SHELLS)
    if command == "top":
        return _plain(() if operands else _queues(connection, partial))
    if command in COMMANDS and COMMANDS[command].operands:
        return _plain(name for name in _targets(connection, partial) if name not in operands)
    return {}


def _plain(words: Iterable[str]) -> Candidates:
    return dict.fromkeys(words, "")


def _connection(words: list[str]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, equals, value = word.partition("=")
        if (flag := FLAGS.get(name)) and flag in CONNECTION:
            key, value = flag.names[-1][2:], value if equals else following
            if flag.repeats:
                given.setdefault(key, []).append(value)
            else:
                given[key] = value if flag.value else not equals or value == "true"
    return given | {"request-timeout": _TIMEOUT}


def _values(flag: str, connection: dict[str, Any]) -> list[str]:
    from visibility.cli.plugin.reading.routes import OURS
    from visibility.kube.kubeconfig.loader import Kubeconfig

    if flag in ("context", "cluster", "user"):
        return list(Kubeconfig(connection.get("kubeconfig")).entries[flag])
    if flag == "namespace":
        return [item["metadata"]["name"] for item in _page(connection, "/api/v1", "namespaces")]
    if flag in ("localqueue", "clusterqueue"):
        summaries = _page(connection, OURS, f"{flag}summaries", namespaced=flag == "localqueue")
        return [item["metadata"]["name"] for item in summaries]
    return []


def _queues(connection: dict[str, Any], partial: str) -> list[str]:
    kind, slash, _ = partial.partition("/")
    if not slash:
        return ["clusterqueues", "localqueues", *_values("localqueue", connection)]
    flag = "clusterqueue" if kind.startswith("c") else "localqueue"
    return [f"{kind}/{name}" for name in _values(flag, connection)]


def _targets(connection: dict[str, Any], partial: str) -> list[str]:
    from visibility.cli.plugin.reading.routes import OURS
    from visibility.cli.plugin.reading.targets import name_of, target_for

    items = _page(connection, OURS, "queuepositions", namespaced=True)
    if partial.startswith("workload/"):
        return [f"workload/{item['metadata']['name']}" for item in items]
    return ["/".join(target_for(item)) if "/" in partial else name_of(item) for item in items]


def _page(
    connection: dict[str, Any], api: str, resource: str, *, namespaced: bool = False
) -> list[dict[str, Any]]:
    from visibility.cli.plugin.kube.client import Client, path

    client = Client(connection)
    route = path(api, client.namespace if namespaced else "", resource)
    return client.get(route, {"limit": 500}).get("items") or []
