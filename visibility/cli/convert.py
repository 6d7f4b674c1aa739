"""`visibility convert`."""

import sys
from typing import Annotated

import typer

from visibility.cli.reporting import printable
from visibility.errors import VisibilityError


def convert(
    filename: Annotated[
        list[str],
        typer.Option(
            "--filename", "-f", metavar="FILE", help="A file or directory, or - for standard input."
        ),
    ],
) -> None:
    """Turn Kueue's v1beta1 manifests and Configuration into v1beta2, on standard output."""
    import yaml

    from visibility.cli.plugin.arguments import files
    from visibility.convert import text as conversion

    results, notes = [], list[str]()
    for source, text, documents in files.read_with_text(filename):
        if not all(isinstance(document, dict | list) for document in documents):
            raise VisibilityError(f"{source}: it is plain text, not Kubernetes objects")
        if not documents:
            notes.append(f"{source}: it has no objects")
        if text.lstrip().startswith(("{", "[")):
            text = yaml.safe_dump_all(documents, sort_keys=False, allow_unicode=True)
        told: list[str] = []
        try:
            results.append(conversion.convert(text, told.append))
        except ValueError as error:
            raise VisibilityError(f"{source}: {error}") from None
        notes += (f"{source}: {note}" for note in told)
    sys.stdout.buffer.write("---\n".join(results).encode())
    for note in notes:
        print(f"warning: {printable(note)}", file=sys.stderr)
