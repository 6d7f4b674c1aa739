"""Chooses the client for a command line."""

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.kube.client import Client


def connect(options: Options) -> Client:
    if not options.local:
        return Client(options.connection)
    # It imports most of the server, which takes longer than a whole command does otherwise.
    from visibility.cli.plugin.kube.local import LocalClient

    return LocalClient(options.connection)
